//! The arguments and results of a function that SQL calls.

use crate::pg::runtime::error::Report;
use crate::pg::runtime::memory::child_context;
use crate::pg::{raw, sys};
use std::ffi::{CString, c_int};
use storage::ids::Lsn;

/// A call in progress. Each use of an argument or a column is checked against its declared type,
/// so a library and a SQL declaration that disagree give an error.
#[derive(Clone, Copy)]
pub struct Call<'a>(&'a sys::FunctionCallInfoBaseData);

/// A type that an argument can be read as.
pub trait Argument {
    const TYPES: &'static [sys::Oid];
    /// # Safety
    /// The datum has one of those types.
    unsafe fn from_datum(datum: sys::Datum) -> Self;
}

impl Argument for i32 {
    const TYPES: &'static [sys::Oid] = &[sys::INT4OID];
    unsafe fn from_datum(datum: sys::Datum) -> i32 {
        datum.value() as i32
    }
}

impl Argument for i64 {
    const TYPES: &'static [sys::Oid] = &[sys::INT8OID];
    unsafe fn from_datum(datum: sys::Datum) -> i64 {
        datum.value() as i64
    }
}

impl Argument for Lsn {
    const TYPES: &'static [sys::Oid] = &[sys::PG_LSNOID];
    unsafe fn from_datum(datum: sys::Datum) -> Lsn {
        datum.value() as Lsn
    }
}

impl Argument for sys::Oid {
    const TYPES: &'static [sys::Oid] = &[sys::REGCLASSOID, sys::OIDOID];
    unsafe fn from_datum(datum: sys::Datum) -> sys::Oid {
        (datum.value() as u32).into()
    }
}

/// Text, in the database's encoding.
impl Argument for Vec<u8> {
    const TYPES: &'static [sys::Oid] = &[sys::TEXTOID];
    unsafe fn from_datum(datum: sys::Datum) -> Vec<u8> {
        // SAFETY: by the caller's promise.
        unsafe { std::ffi::CStr::from_ptr(call!(text_to_cstring(datum.cast_mut_ptr()))) }.to_bytes().to_vec()
    }
}

/// A result, or one column of a result row.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Void,
    Integer(i32),
    Bigint(i64),
    Double(f64),
    Regclass(sys::Oid),
    /// Microseconds since 2000, with time zone.
    Timestamp(i64),
    /// In the database's encoding.
    Text(&'a [u8]),
    /// Its strings must be ASCII, which every encoding shares.
    Jsonb(serde_json::Value),
    /// A type, and ASCII text for its input function.
    Literal(sys::Oid, String),
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Value<'a> {
        Value::Text(text.as_bytes())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Value<'a> {
        value.map_or(Value::Null, Into::into)
    }
}

impl Value<'_> {
    /// The datum for a column of the type `declared`, in the current memory context.
    fn datum(&self, declared: sys::Oid) -> Option<sys::Datum> {
        let (actual, datum) = match *self {
            Value::Null => return None,
            Value::Void => (sys::VOIDOID, 0.into()),
            Value::Integer(value) => (sys::INT4OID, value.into()),
            Value::Bigint(value) => (sys::INT8OID, value.into()),
            Value::Double(value) => (sys::FLOAT8OID, value.to_bits().into()),
            Value::Regclass(value) => (sys::REGCLASSOID, value.into()),
            Value::Timestamp(value) => (sys::TIMESTAMPTZOID, value.into()),
            Value::Text(text) => (sys::TEXTOID, text_datum(text)),
            Value::Jsonb(ref value) => (sys::JSONBOID, parsed(sys::JSONBOID, &value.to_string())),
            Value::Literal(of_type, ref text) => (of_type, parsed(of_type, text)),
        };
        if actual != declared {
            mismatch();
        }
        Some(datum)
    }
}

fn text_datum(text: &[u8]) -> sys::Datum {
    let text = crate::pg::runtime::text::to_server(text);
    // SAFETY: the text has the given length.
    unsafe { call!(cstring_to_text_with_len(text.as_ptr().cast(), text.len() as c_int)) }.into()
}

fn parsed(of_type: sys::Oid, text: &str) -> sys::Datum {
    let text = CString::new(text).unwrap_or_default();
    let (mut function, mut parameter) = (sys::InvalidOid, sys::InvalidOid);
    // SAFETY: the text is terminated, and the function is the type's own.
    unsafe {
        call!(getTypeInputInfo(of_type, &raw mut function, &raw mut parameter));
        call!(OidInputFunctionCall(function, text.as_ptr().cast_mut(), parameter, -1))
    }
}

#[cold]
fn mismatch() -> ! {
    Report::internal("a wal_delta function is declared with types that its library does not expect")
        .hint("Run ALTER EXTENSION wal_delta UPDATE.")
        .raise()
}

impl<'a> Call<'a> {
    /// # Safety
    /// `call` is what core passed to the function that is running.
    pub unsafe fn from_raw(call: sys::FunctionCallInfo) -> Call<'a> {
        // SAFETY: by the caller's promise.
        Call(unsafe { &*call })
    }

    pub fn as_ptr(self) -> sys::FunctionCallInfo {
        std::ptr::from_ref(self.0).cast_mut()
    }

    fn function(self) -> sys::Oid {
        // SAFETY: a call from SQL has its lookup data.
        unsafe { (*self.0.flinfo).fn_oid }
    }

    /// The argument at `index`, counted from 0, unless it is null.
    pub fn optional<T: Argument>(self, index: usize) -> Option<T> {
        let (mut types, mut count) = (std::ptr::null_mut(), 0);
        // SAFETY: core returns `count` types, and has passed `nargs` arguments.
        let (declared, argument) = unsafe {
            call!(get_func_signature(self.function(), &raw mut types, &raw mut count));
            let declared = (index < count as usize).then(|| *types.add(index));
            (declared, self.0.args.as_slice(self.0.nargs as usize).get(index))
        };
        match (declared, argument) {
            (Some(declared), Some(argument)) if T::TYPES.contains(&declared) => {
                // SAFETY: it has the declared type.
                (!argument.isnull).then(|| unsafe { T::from_datum(argument.value) })
            }
            _ => mismatch(),
        }
    }

    /// The argument at `index`. If it is null, the error calls it `name`.
    pub fn required<T: Argument>(self, index: usize, name: &str) -> T {
        self.optional(index).unwrap_or_else(|| {
            let code = crate::pg::runtime::error::Code::ERRCODE_NULL_VALUE_NOT_ALLOWED;
            Report::new(code, format!("argument \"{name}\" must not be null")).raise()
        })
    }

    /// What a function with a single result returns. It must not be [`Value::Null`].
    pub fn result(self, value: Value<'_>) -> sys::Datum {
        // SAFETY: the function exists.
        let declared = unsafe { call!(get_func_rettype(self.function())) };
        value.datum(declared).unwrap_or_else(|| mismatch())
    }

    /// What a set-returning function returns, once `fill` has added its rows.
    pub fn rows(self, fill: impl FnOnce(&mut Rows)) -> sys::Datum {
        let call = self.as_ptr();
        // SAFETY: core checks that the caller accepts a set, and then fills in the result's fields.
        let mut rows = unsafe {
            let has_columns = call!(get_func_rettype(self.function())) == sys::RECORDOID;
            call!(InitMaterializedSRF(call, if has_columns { 0 } else { raw::MAT_SRF_USE_EXPECTED_DESC }));
            let result = &*self.0.resultinfo.cast::<sys::ReturnSetInfo>();
            let memory = child_context(c"wal_delta result row");
            let columns = 1..=(*result.setDesc).natts;
            let types = columns.map(|number| call!(SPI_gettypeid(result.setDesc, number))).collect();
            Rows { store: result.setResult, descriptor: result.setDesc, types, memory }
        };
        fill(&mut rows);
        // SAFETY: the store has copied every row.
        unsafe { call!(MemoryContextDelete(rows.memory)) };
        0.into()
    }
}

/// The rows that a function returns. Beyond `work_mem` they go to a temporary file.
pub struct Rows {
    store: *mut sys::Tuplestorestate,
    descriptor: sys::TupleDesc,
    types: Vec<sys::Oid>,
    memory: sys::MemoryContext,
}

impl Rows {
    pub fn add(&mut self, columns: &[Value<'_>]) {
        if columns.len() != self.types.len() {
            mismatch();
        }
        // SAFETY: there is a datum of the right type for each column, and the store copies the row
        // into memory of its own. After an error the abort restores the memory context.
        unsafe {
            let outer = std::ptr::replace(&raw mut sys::CurrentMemoryContext, self.memory);
            let (mut datums, mut nulls): (Vec<_>, Vec<_>) = std::iter::zip(columns, &self.types)
                .map(|(value, &declared)| value.datum(declared))
                .map(|datum| (datum.unwrap_or(0.into()), datum.is_none()))
                .unzip();
            sys::CurrentMemoryContext = outer;
            call!(tuplestore_putvalues(self.store, self.descriptor, datums.as_mut_ptr(), nulls.as_mut_ptr()));
            call!(MemoryContextReset(self.memory));
        }
    }
}
