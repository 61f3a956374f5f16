//! html

pub(crate) fn render(report: &crate::Report) -> String {
    maud::html! { pre { (report) } }.into_string()
}
