//! The steps that an agent means to take.

use std::path::PathBuf;

use crate::Meta;

id! {
    /// Names a plan within a session.
    pub struct PlanId;
}

string_enum! {
    /// How much a step matters.
    pub enum PlanEntryPriority {
        /// The goal depends on it.
        High = "high",
        /// It matters.
        Medium = "medium",
        /// It could be left out.
        Low = "low",
    }

    /// How far a step has come.
    pub enum PlanEntryStatus {
        /// Not begun.
        Pending = "pending",
        /// Being worked on.
        InProgress = "in_progress",
        /// Done.
        Completed = "completed",
    }
}

tagged_union! {
    /// A plan that has an id, in one of its forms.
    pub enum PlanUpdateContent by "type" {
        /// A list of steps.
        Items(PlanItems) = "items",
        /// A document.
        Markdown(PlanMarkdown) = "markdown",
    }
}

impl PlanUpdateContent {
    /// Which plan this is. Empty for an unknown form that does not say.
    pub fn plan_id(&self) -> PlanId {
        match self {
            Self::Items(plan) => plan.plan_id.clone(),
            Self::Markdown(plan) => plan.plan_id.clone(),
            Self::Unknown(plan) => plan.text("planId").into(),
        }
    }
}

object! {
    /// The session's one plan without an id, in place of its earlier state.
    pub struct Plan(
        /// All the steps, in order.
        entries: Vec<PlanEntry> [lenient],
    ) {}

    /// One step.
    pub struct PlanEntry(
        /// What is to be done, for the user.
        content: String,
        /// How much it matters.
        priority: PlanEntryPriority,
        /// How far it has come.
        status: PlanEntryStatus,
    ) {}

    /// Creates or replaces the plan with some id.
    pub struct PlanUpdate(
        /// The whole plan.
        plan: PlanUpdateContent,
    ) {}

    /// A plan as a list of steps.
    pub struct PlanItems(
        /// Which plan.
        plan_id as "planId": PlanId,
        /// All the steps, in order.
        entries: Vec<PlanEntry> [lenient],
    ) {}

    /// A plan as a document.
    pub struct PlanMarkdown(
        /// Which plan.
        plan_id as "planId": PlanId,
        /// The whole text, in Markdown.
        content: String,
    ) {
        /// The file that it is saved in, as an absolute path.
        path: Option<PathBuf> [lenient],
    }

    /// Takes a plan away.
    pub struct PlanRemoved(
        /// Which plan.
        plan_id as "planId": PlanId,
    ) {}
}
