//! The bounds that keep one record from taking an app's stack, memory or time.

/// Spring's own limit on the characters of an expression.
pub const EXPRESSION_LENGTH: usize = 10_000;
/// Brackets, arguments and prefix operators inside one another.
pub const EXPRESSION_DEPTH: usize = 48;
/// Levels of a value that are walked to compare, hash or search it. Reading and copying JSON does not recurse.
pub const VALUE_DEPTH: usize = 128;
/// The size of any value that an expression builds.
pub const VALUE_BYTES: usize = 64 << 20;
/// What an element of a list or map counts for, beside its content.
pub const ELEMENT_BYTES: usize = 32;
/// The bytes that one evaluation may read and build in all. Only loops within loops come near it.
pub const WORK_BYTES: usize = 1 << 30;
/// The size of a compiled regular expression.
pub const REGEX_BYTES: usize = 4 << 20;
/// Groups, classes and repetitions inside one another.
pub const REGEX_DEPTH: u32 = 48;
/// What it counts for to compile a regular expression that comes from a record.
pub const REGEX_WORK: usize = 1 << 20;
/// Filters and parentheses inside one another in a JSON path.
pub const PATH_DEPTH: usize = 16;
pub const DATE_PATTERN_LENGTH: usize = 200;
/// The digits of a decimal, and its scale.
pub const DECIMAL_DIGITS: usize = 1000;
