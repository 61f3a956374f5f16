/// The rules that a mutation of this suite makes fail.
pub(crate) fn mutated() -> Vec<&'static str> {
    Vec::new()
}
