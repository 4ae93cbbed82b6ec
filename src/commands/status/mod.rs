//! `reroll status`: what is watched, held or broken. [`gather`] does the I/O, and the report is made from its facts.

mod facts;
pub mod gather;
mod pods;
pub mod report;
mod rights;
pub mod scope;
#[cfg(test)]
mod tests;
pub mod text;
