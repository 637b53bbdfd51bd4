//! Reads an RDB file item by item, and not a byte beyond its end.

use std::io::BufRead;

use keyspace::{DATABASES, Settings, Value};
use resp::number::parse_i64;

use super::code::{self, Dialect};
use super::decode::{Decoder, Target};
use super::error::{Error, Fault, require};
use super::input::Input;

const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// The name of the aux field that stands for a module's own data, such as a search index, which is passed
/// over. Its value is the module's name.
pub const MODULE_FIELD: &[u8] = b"module-data";

pub enum Item<'a> {
    Aux {
        name: &'a [u8],
        value: &'a [u8],
    },
    /// The source of a loaded script.
    Script(&'a [u8]),
    /// The source of a library of functions.
    Library(&'a [u8]),
    Key(Key<'a>),
}

/// Keys and hash fields are yielded whether or not their deadlines have passed.
pub struct Key<'a> {
    pub database: u8,
    pub name: &'a [u8],
    pub value: Value<'a>,
    /// In Unix milliseconds.
    pub deadline: Option<i64>,
}

/// An item whose texts lie in the reader's buffers.
enum Found {
    Aux,
    Library,
    Key { code: u8, deadline: Option<i64> },
    End,
}

/// The checksum comes last, so what has been read is sound only once [`Self::next_item`] gives `None`.
/// A key that occurs twice is for the caller to notice, as it stores them.
pub struct Reader<R> {
    decoder: Decoder<R>,
    settings: Settings,
    version: u16,
    database: u8,
    name: Vec<u8>,
    has_ended: bool,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header. `settings` choose the forms that values are built in.
    pub fn new(source: R, settings: Settings) -> Result<Self, Error> {
        let mut input = Input::new(source);
        let (version, dialect) = header(&mut input).map_err(|fault| Error { offset: 0, key: None, fault })?;
        let decoder = Decoder::new(input, dialect);
        Ok(Self { decoder, settings, version, database: 0, name: Vec::new(), has_ended: false })
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.decoder.input.offset()
    }

    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        let found = self.find().map_err(|fault| Error { offset: self.offset(), key: None, fault })?;
        let (code, deadline) = match found {
            Found::End => return Ok(None),
            Found::Library => return Ok(Some(Item::Library(&self.decoder.blob))),
            Found::Aux if self.name == code::SCRIPT_FIELD => {
                return Ok(Some(Item::Script(&self.decoder.blob)));
            }
            Found::Aux => return Ok(Some(Item::Aux { name: &self.name, value: &self.decoder.blob })),
            Found::Key { code, deadline } => (code, deadline),
        };
        let collection = match code {
            _ if usize::from(self.database) >= DATABASES => {
                Err(Fault::Unsupported(format!("a database above {}", DATABASES - 1)))
            }
            code::STRING => self.decoder.string().map(|_| None),
            _ => self.decoder.collection(code, Target { settings: &self.settings, pace: &|_| {} }).map(Some),
        };
        let collection = collection.map_err(|fault| Error {
            offset: self.offset(),
            key: Some(self.name.clone()),
            fault,
        })?;
        let value = match collection {
            Some(collection) => collection,
            None => self.decoder.string_value(),
        };
        Ok(Some(Item::Key(Key { database: self.database, name: &self.name, value, deadline })))
    }

    /// Reads up to the end of the next item, or of a key's name.
    #[inline]
    fn find(&mut self) -> Result<Found, Fault> {
        let mut deadline = None;
        while !self.has_ended {
            let input = &mut self.decoder.input;
            match input.byte()? {
                code @ ..code::KEY_METADATA => {
                    input.string(&mut self.name)?;
                    return Ok(Found::Key { code, deadline });
                }
                code::DEADLINE_MS => deadline = Some(input.time_ms()?),
                code::DEADLINE_SECONDS => {
                    deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000)
                }
                code::IDLE_SECONDS => input.skip_lengths(1)?,
                code::FREQUENCY => _ = input.byte()?,
                code::SELECT => self.database = input.length()?.try_into().unwrap_or(u8::MAX),
                code::DATABASE_SIZES => input.skip_lengths(2)?,
                code::SLOT_SIZES => input.skip_lengths(3)?,
                code::VALKEY_SLOT_IMPORT if self.decoder.dialect == Dialect::Valkey => {
                    input.string(&mut self.name)?;
                    let ranges = input.length()?;
                    input.skip_lengths(ranges.saturating_mul(2))?;
                }
                code::KEY_METADATA => return Err(Fault::Unsupported("a module's metadata on a key".into())),
                code::PRERELEASE_FUNCTION => {
                    return Err(Fault::Unsupported("a function from a prerelease of Redis 7.0".into()));
                }
                code::AUX => {
                    input.string(&mut self.name)?;
                    return self.decoder.string().map(|_| Found::Aux);
                }
                code::MODULE_AUX => {
                    self.decoder.blob = self.decoder.skip_module_data()?.into_bytes();
                    self.name = MODULE_FIELD.to_vec();
                    return Ok(Found::Aux);
                }
                code::LIBRARY => return self.decoder.string().map(|_| Found::Library),
                code::END => {
                    if self.version >= FIRST_VERSION_WITH_CHECKSUM {
                        let (computed, stated) = (input.settle()?, u64::from_le_bytes(input.array()?));
                        // With `rdbchecksum no`, servers write zero.
                        require(stated == computed || stated == 0, "the checksum is wrong")?;
                    }
                    input.settle()?;
                    self.has_ended = true;
                }
            }
        }
        Ok(Found::End)
    }
}

fn header(input: &mut Input<impl BufRead>) -> Result<(u16, Dialect), Fault> {
    const FOREIGN: &str = "this is not an RDB file";
    let header: [u8; 9] = input.array()?;
    let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY")).ok_or(FOREIGN)?;
    let digits = &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..];
    let version = parse_i64(digits).and_then(|version| u16::try_from(version).ok()).ok_or(FOREIGN)?;
    let dialect = Dialect::of(version).ok_or_else(|| Fault::Unsupported(format!("RDB version {version}")))?;
    Ok((version, dialect))
}
