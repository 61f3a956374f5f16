//! The JSON forms of the standard library's and serde_json's types.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Number, Value};

use super::buffered::{collect, collect_object};
use super::{Entry, Fault, Input, List, Mode, Object, Outcome, Slip, Take, View, Wire, slip};

/// Implements [`Wire`] from a function that reads the whole value and one that shows it.
macro_rules! leaf {
    ($($type:ty: $read:expr, |$value:ident| $view:expr;)*) => {$(
        impl Wire for $type {
            fn blank() -> Self {
                Self::default()
            }

            fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
                *self = $read(input)?;
                Ok(())
            }

            fn view(&self) -> View<'_> {
                let $value = self;
                $view
            }
        }
    )*};
}

leaf! {
    u16: integer, |value| View::Unsigned((*value).into());
    u32: integer, |value| View::Unsigned((*value).into());
    u64: integer, |value| View::Unsigned(*value);
    i32: integer, |value| View::Signed((*value).into());
    i64: integer, |value| View::Signed(*value);
    f64: float, |value| View::Float(*value);
    String: text, |value| View::Text(value);
    Arc<str>: id_text, |value| View::Text(value);
    PathBuf: |input| text::<String>(input).map(PathBuf::from), |value| View::Path(value);
    Value: collect, |value| View::Json(value);
    Map<String, Value>: collect_object, |value| View::Map(value);
}

impl Wire for bool {
    fn blank() -> Self {
        false
    }

    /// Capabilities are lenient fields, and one that is garbled has to read as off.
    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        let value = match &input {
            Input::Bool(value) => Some(*value),
            Input::Text(word) if mode == Mode::Strict => word.parse().ok(),
            _ => None,
        };
        *self = value.ok_or_else(|| input.mismatch("a boolean"))?;
        Ok(())
    }

    fn view(&self) -> View<'_> {
        View::Bool(*self)
    }
}

/// A number, also in quotes.
fn number(input: &Input<'_>) -> Option<Number> {
    match input {
        Input::Number(number) => Some(number.clone()),
        Input::Text(digits) => digits.parse().ok(),
        _ => None,
    }
}

/// JSON Schema counts `3.0` as an integer.
fn integer<T: TryFrom<i128>>(input: Input<'_>) -> Outcome<T> {
    let number = number(&input).ok_or_else(|| input.mismatch("an integer"))?;
    let whole_float = || Some(number.as_f64().filter(|n| n.fract() == 0.0)? as i128);
    let whole = number.as_i128().or_else(whole_float);
    whole.and_then(|n| n.try_into().ok()).ok_or_else(|| {
        let range = std::any::type_name::<T>();
        Fault::new(format!("expected an integer in the range of {range}"))
    })
}

fn float(input: Input<'_>) -> Outcome<f64> {
    let value = number(&input).and_then(|number| number.as_f64());
    value.ok_or_else(|| input.mismatch("a number"))
}

/// An id, also from a peer that counts them.
pub(crate) fn id_text(input: Input<'_>) -> Outcome<Arc<str>> {
    match input {
        Input::Number(count) if count.as_i128().is_some() => Ok(count.to_string().into()),
        other => text(other),
    }
}

fn text<T: for<'a> From<std::borrow::Cow<'a, str>>>(input: Input<'_>) -> Outcome<T> {
    match input {
        Input::Text(text) => Ok(text.into()),
        other => Err(other.mismatch("a string")),
    }
}

impl<T: Wire> Wire for Option<T> {
    fn blank() -> Self {
        None
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        match input {
            Input::Null => Ok(()),
            input => self.insert(T::blank()).read(input, mode),
        }
    }

    fn view(&self) -> View<'_> {
        match self {
            Some(value) => value.view(),
            None => View::Absent,
        }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn blank() -> Self {
        Box::new(T::blank())
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        T::read(self, input, mode)
    }

    fn view(&self) -> View<'_> {
        T::view(self)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn blank() -> Self {
        Vec::new()
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        let push = &mut |input: Input<'_>| input.parse().map(|item| self.push(item));
        read_list(input, mode, T::SLIPS, push)
    }

    fn view(&self) -> View<'_> {
        View::List(self)
    }
}

fn read_list(input: Input<'_>, mode: Mode, slips: &[Slip], push: Take<'_>) -> Outcome {
    let Input::List(items) = input else {
        let strictly = &mut |list: Input<'_>| read_list(list, Mode::Strict, slips, push);
        return slip::as_list(input, slips, strictly);
    };
    let lenient = mode == Mode::Lenient;
    loop {
        match items.next(lenient, push) {
            Ok(true) => {}
            Err(Fault::Mismatch(_)) if lenient => {}
            end => return end.map(drop),
        }
    }
}

impl<T: Wire> List for Vec<T> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn item(&self, index: usize) -> View<'_> {
        self[index].view()
    }
}

impl<T: Wire> Wire for BTreeMap<String, T> {
    fn blank() -> Self {
        BTreeMap::new()
    }

    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        let Input::Object(entries) = input else {
            return Err(input.mismatch("an object"));
        };
        while let Some(key) = entries.key()? {
            let key = key.to_owned();
            let mut value = T::blank();
            entries.value(false, &mut |input| value.read(input, Mode::Strict))?;
            self.insert(key, value);
        }
        Ok(())
    }

    fn view(&self) -> View<'_> {
        View::Object(self)
    }
}

impl<T: Wire> Object for BTreeMap<String, T> {
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a, '_>)) {
        for (key, value) in self {
            each(Entry::Known(key, value.view()));
        }
    }
}
