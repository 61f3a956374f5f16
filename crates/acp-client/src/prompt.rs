//! What the user says.

use acp_types::v1;

/// What the user says in one turn: text, a content block, or a list of blocks.
#[derive(Clone, Debug)]
pub struct Prompt(pub(crate) Vec<v1::ContentBlock>);

macro_rules! prompt_from_block {
    ($($block:ty),*) => {$(
        impl From<$block> for Prompt {
            fn from(block: $block) -> Self {
                Self(vec![block.into()])
            }
        }
    )*};
}
prompt_from_block!(&str, String, v1::ContentBlock);

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<Vec<v1::ContentBlock>> for Prompt {
    fn from(blocks: Vec<v1::ContentBlock>) -> Self {
        Self(blocks)
    }
}

impl<const N: usize> From<[v1::ContentBlock; N]> for Prompt {
    fn from(blocks: [v1::ContentBlock; N]) -> Self {
        Self(blocks.into())
    }
}
