//! Strings that every state interns once and never frees.

macro_rules! names {
    ($($name:ident = $text:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Name {
            $($name),*
        }

        pub(super) const TEXTS: &[&str] = &[$($text),*];
    };
}

names! {
    Nil = "nil",
    Boolean = "boolean",
    Number = "number",
    String = "string",
    Table = "table",
    Function = "function",
    Userdata = "userdata",
    Thread = "thread",
    Ok = "ok",
    OkStatus = "OK",
    Err = "err",
    Double = "double",
    BigNumber = "big_number",
    Verbatim = "verbatim_string",
    Format = "format",
    Map = "map",
    Set = "set",
    Keys = "KEYS",
    Argv = "ARGV",
    ToString = "__tostring",
}

impl Name {
    pub(crate) fn text(self) -> &'static str {
        TEXTS[self as usize]
    }
}
