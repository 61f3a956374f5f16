//! What an app saved with `acp-client`.

use acp_client::{AgentEntry, AgentList, Conversation, Event};
use serde_json::{Value, from_str, from_value, to_value};

use crate::{assert_whole, json, text};

#[test]
fn a_conversation_opens_whole_and_takes_more_updates() {
    let released = json("conversation.json");
    let mut conversation: Conversation = from_value(released.clone()).unwrap();
    assert_whole(&released, &to_value(&conversation).unwrap());

    let items = conversation.items().len();
    assert_eq!(conversation.add_prompt("And now?"), items);
}

#[test]
fn every_kind_of_event_opens_whole() {
    let mut kinds = std::collections::BTreeSet::new();
    for line in text("events.jsonl").lines() {
        let released: Value = from_str(line).unwrap();
        let event: Event = from_str(line).unwrap();
        assert_whole(&released, &to_value(event).unwrap());
        kinds.insert(released["type"].to_string());
    }
    assert_eq!(kinds.len(), 8);
}

#[test]
fn saved_events_fold_into_the_same_answers() {
    let released: Conversation = from_value(json("conversation.json")).unwrap();
    let mut today = Conversation::new(released.session_id.clone());
    let events = text("events.jsonl");
    // The last two belong to a later load.
    for line in events.lines().take(events.lines().count() - 2) {
        today.apply_event(from_str(line).unwrap());
    }
    // The app added its own prompts, which were no events.
    let answers = |conversation: &Conversation| -> Value {
        let items = conversation.items().iter().map(|it| to_value(it).unwrap());
        items.filter(|item| item["author"] != "user").collect()
    };
    assert_whole(&answers(&released), &answers(&today));
}

#[test]
fn an_agent_list_and_its_entries_open_whole() {
    let list: AgentList = text("agents.json").parse().unwrap();
    let released = json("agents.json");
    let released = released["agent_servers"].as_object().unwrap();
    assert_eq!(list.iter().count(), released.len());
    for (name, saved) in released {
        let entry = list.get(name).unwrap();
        assert_whole(saved, &to_value(entry).unwrap());
        assert_eq!(&from_value::<AgentEntry>(saved.clone()).unwrap(), entry);
    }
}
