//! Ensemble statistics, from the parser to the command.

mod accuracy;
mod files;
mod folders;
mod output;
mod parsing;
mod sensitivity;
mod state;
mod support;
mod watch;
