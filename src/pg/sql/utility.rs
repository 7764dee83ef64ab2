//! Hearing of some statements before core runs them.

use crate::pg::runtime::error::{boundary, protect};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::{CStr, c_char, c_int};

/// Those that make a table are here only if they name no access method.
pub enum Statement<'a> {
    RunsExtensionScript,
    MovesTablesToSchema,
    MakesPartition { parent: Name<'a> },
    MakesTableLikeAnother(Name<'a>),
    MakesTableFromQuery(Name<'a>),
    Attaches { parent: Name<'a>, partition: Name<'a> },
}

/// A relation as a statement names it.
#[derive(Clone, Copy)]
pub struct Name<'a>(&'a sys::RangeVar);

impl<'a> Name<'a> {
    /// It takes no lock.
    pub fn find(self) -> Option<sys::Oid> {
        let (mode, flags) = (sys::NoLock as c_int, sys::RVROption::RVR_MISSING_OK);
        // SAFETY: the name is the parser's, and there is no callback.
        let oid = unsafe { call!(RangeVarGetRelidExtended(self.0, mode, flags, None, std::ptr::null_mut())) };
        (oid != sys::InvalidOid).then_some(oid)
    }

    /// The schema, if it is given, and the name within it.
    pub fn parts(self) -> (Option<&'a CStr>, &'a CStr) {
        // SAFETY: the parser's texts are terminated.
        unsafe {
            (self.0.schemaname.as_ref().map(|schema| CStr::from_ptr(schema)), CStr::from_ptr(self.0.relname))
        }
    }
}

/// Is given the function that runs the statement, and must call it.
pub type Wrapper = fn(Statement, &dyn Fn());

static WRAPPER: BackendLocal<Wrapper> = BackendLocal::new(|_, run| run());
static EARLIER_HOOK: BackendLocal<sys::ProcessUtility_hook_type> = BackendLocal::new(None);

/// Called once, when the library is loaded.
pub fn wrap(wrapper: Wrapper) {
    WRAPPER.set(wrapper);
    // SAFETY: the variable is this backend's own.
    EARLIER_HOOK.set(unsafe { (&raw mut sys::ProcessUtility_hook).replace(Some(hook)) });
}

#[allow(clippy::too_many_arguments, reason = "the signature is core's")]
unsafe extern "C-unwind" fn hook(
    plan: *mut sys::PlannedStmt,
    text: *const c_char,
    read_only: bool,
    context: sys::ProcessUtilityContext::Type,
    parameters: sys::ParamListInfo,
    environment: *mut sys::QueryEnvironment,
    receiver: *mut sys::DestReceiver,
    completion: *mut sys::QueryCompletion,
) {
    let next = EARLIER_HOOK.get().unwrap_or(raw::standard_ProcessUtility);
    // SAFETY: these are core's arguments, and this frame owns nothing that an error would have to drop.
    unsafe {
        let run = || next(plan, text, read_only, context, parameters, environment, receiver, completion);
        match classify((*plan).utilityStmt) {
            Some(statement) => boundary(|| WRAPPER.get()(statement, &|| protect(run))),
            None => run(),
        }
    }
}

/// # Safety
/// `node` is a statement's tree.
unsafe fn classify<'a>(node: *const sys::Node) -> Option<Statement<'a>> {
    use sys::NodeTag::{T_AlterExtensionStmt, T_AlterObjectSchemaStmt, T_CreateExtensionStmt};
    use sys::ObjectType::{OBJECT_EXTENSION, OBJECT_TABLE};
    // SAFETY: by the caller's promise, and a node's tag tells its type.
    unsafe {
        match (*node).type_ {
            T_CreateExtensionStmt | T_AlterExtensionStmt => Some(Statement::RunsExtensionScript),
            T_AlterObjectSchemaStmt => {
                let moved = (*node.cast::<sys::AlterObjectSchemaStmt>()).objectType;
                matches!(moved, OBJECT_TABLE | OBJECT_EXTENSION).then_some(Statement::MovesTablesToSchema)
            }
            sys::NodeTag::T_CreateStmt => classify_creation(&*node.cast()),
            sys::NodeTag::T_CreateTableAsStmt => {
                let into = &*(*node.cast::<sys::CreateTableAsStmt>()).into;
                into.accessMethod.is_null().then_some(Statement::MakesTableFromQuery(Name(&*into.rel)))
            }
            sys::NodeTag::T_AlterTableStmt => {
                let statement = &*node.cast::<sys::AlterTableStmt>();
                let command = &*nodes(statement.cmds).next()?.cast::<sys::AlterTableCmd>();
                (command.subtype == sys::AlterTableType::AT_AttachPartition).then(|| Statement::Attaches {
                    parent: Name(&*statement.relation),
                    partition: Name(&*(*command.def.cast::<sys::PartitionCmd>()).name),
                })
            }
            _ => None,
        }
    }
}

/// # Safety
/// The statement is the parser's.
unsafe fn classify_creation(statement: &sys::CreateStmt) -> Option<Statement<'_>> {
    (statement.accessMethod.is_null() && statement.partspec.is_null()).then_some(())?;
    // SAFETY: by the caller's promise. A partition's only parent is a name.
    unsafe {
        if !statement.partbound.is_null() {
            return Some(Statement::MakesPartition {
                parent: Name(&*nodes(statement.inhRelations).next()?.cast()),
            });
        }
        let has_like =
            nodes(statement.tableElts).any(|node| (*node).type_ == sys::NodeTag::T_TableLikeClause);
        has_like.then_some(Statement::MakesTableLikeAnother(Name(&*statement.relation)))
    }
}

/// # Safety
/// `list` is null or a list of nodes, which outlives the result.
unsafe fn nodes(list: *const sys::List) -> impl Iterator<Item = *const sys::Node> {
    // SAFETY: by the caller's promise.
    unsafe { (0..raw::list_length(list)).map(move |at| raw::list_nth(list, at).cast_const().cast()) }
}
