//! The cookies of one URL, by which a load balancer sends a client back to its server.

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

/// The least that RFC 6265 asks a client to keep.
const COOKIES: usize = 50;
const COOKIE_BYTES: usize = 4096;

/// Every request goes to one URL, so a cookie goes back whatever domain and path it names.
#[derive(Default)]
pub(super) struct Jar(Vec<Cookie<'static>>);

impl Jar {
    pub(super) fn store(&mut self, response: &HeaderMap) {
        let values = response.get_all(SET_COOKIE).into_iter();
        let texts = values.filter_map(|value| value.to_str().ok());
        for text in texts.filter(|text| text.len() <= COOKIE_BYTES) {
            let Ok(mut cookie) = Cookie::parse(text.to_owned()) else {
                continue;
            };
            if let Some(age) = cookie.max_age() {
                cookie.set_expires(OffsetDateTime::now_utc().saturating_add(age));
            }
            self.0.retain(|old| old.name() != cookie.name());
            if self.0.len() == COOKIES {
                self.0.remove(0);
            }
            self.0.push(cookie);
        }
    }

    /// Adds them to the cookies that `request` has already.
    pub(super) fn add_to(&mut self, request: &mut HeaderMap) {
        if self.0.is_empty() {
            return;
        }
        let now = OffsetDateTime::now_utc();
        (self.0).retain(|cookie| cookie.expires_datetime().is_none_or(|end| end > now));
        let given = crate::headers::text(request, &COOKIE).map(str::to_owned);
        let stored = self.0.iter().map(|cookie| cookie.stripped().to_string());
        let pairs: Vec<_> = given.into_iter().chain(stored).collect();
        if let Ok(mut value) = HeaderValue::try_from(pairs.join("; "))
            && !pairs.is_empty()
        {
            value.set_sensitive(true);
            request.insert(COOKIE, value);
        }
    }
}
