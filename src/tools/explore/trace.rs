//! One kernel on its way through the passes.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::slice;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;
use serde::Serialize;
use sylvite_ir::{Error, Kernel, Result, Space};
use sylvite_passes::{RemarkKind, Step};

use super::diff::{Hunk, hunks};
use super::origins::{LineTable, Places, Position, headers_of};
use super::touches::{Touch, Touches};
use super::{Goal, Setting};
use crate::{Compiler, runtime_limits};

#[derive(Default, Serialize)]
pub struct Trace {
    name: String,
    /// These two are of the group that really runs, as the last stage has it. A size that only the launch knows is `None`.
    threads: [Option<u32>; 3],
    shared_bytes: Option<u64>,
    /// Every distinct line of IR. Most lines outlive most passes, so stages refer to them by number.
    #[serde(serialize_with = "in_order")]
    lines: IndexSet<String>,
    stages: Vec<Stage>,
    /// Each line, with the numbers of its places.
    hlsl: Vec<(String, Vec<usize>)>,
    places: Vec<Place>,
    /// How the HLSL differs from that of the first setting.
    against_first: Vec<Hunk>,
    /// Why there is no HLSL, if there is none.
    stopped: Option<Note>,
    #[serde(skip)]
    pub failure: Option<Error>,
    #[serde(skip)]
    touches: Touches,
}

/// The kernel as it came in, or as a pass left it.
#[derive(Default, Serialize)]
struct Stage {
    /// `None` for the input.
    pass: Option<&'static str>,
    cost: u64,
    counters: BTreeMap<String, u64>,
    remarks: Vec<Note>,
    /// `None` if the pass changed nothing.
    text: Option<Vec<usize>>,
    hunks: Vec<Hunk>,
}

/// A remark or an error.
#[derive(Serialize)]
struct Note {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    message: String,
    at: Option<Position>,
}

#[derive(Serialize)]
struct Place {
    at: Option<Position>,
    touches: Vec<Touch>,
}

fn in_order<S: serde::Serializer>(lines: &IndexSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lines)
}

impl Trace {
    pub fn of(setting: &Setting, kernel: &Kernel, line_table: &LineTable) -> Trace {
        let mut compiler = setting.compiler.clone();
        compiler.keeps_remarks = true;
        let mut trace = Trace { name: kernel.name.clone(), ..Trace::default() };
        let text = Some(trace.look_at(kernel));
        trace.stages.push(Stage { cost: compiler.options.costs.in_additions(kernel), text, ..Stage::default() });

        let lowered = trace.lower(&compiler, kernel, line_table);
        let has_lowered = lowered.is_ok();
        let outcome = lowered.and_then(|lowered| match setting.goal {
            Goal::Ir => Err(Error::new("`--stop-after` ends the compilation before the HLSL is printed")),
            Goal::Hlsl | Goal::HlslIfLowered => trace.print(&compiler, kernel, &lowered, line_table),
        });
        if let Err(error) = outcome {
            let is_failure = !has_lowered || setting.goal == Goal::Hlsl;
            let kind = if is_failure { "error" } else { "stopped" };
            trace.stopped =
                Some(Note { kind, rule: None, message: error.to_string(), at: line_table.position(error.span) });
            trace.failure = is_failure.then_some(error);
        }
        trace
    }

    pub fn counter_names(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().flat_map(|stage| stage.counters.keys())
    }

    pub fn compare_with(&mut self, first: &Trace) {
        let mut lines = IndexSet::new();
        let [old, new] = [first, &*self].map(|trace| -> Vec<usize> {
            trace.hlsl.iter().map(|(line, _)| lines.insert_full(line.as_str()).0).collect()
        });
        self.against_first = hunks(&old, &new);
    }

    fn lower(&mut self, compiler: &Compiler, kernel: &Kernel, line_table: &LineTable) -> Result<Kernel> {
        let shared_trace = Mutex::new(&mut *self);
        let observe = |_, step: &Step| {
            // Only a valid kernel can be written out.
            if step.changed() {
                let blame = format!("pass `{}` has made this invalid IR", step.pass.name());
                step.after.verify().map_err(|error| error.with_help(blame))?;
            }
            shared_trace.lock().unwrap_or_else(PoisonError::into_inner).record(step, line_table);
            Ok(())
        };
        // A pass that is still being written may panic, and the passes before it are then worth seeing.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| compiler.lower(slice::from_ref(kernel), &observe)));
        match outcome {
            Ok(lowered) => Ok(lowered?.remove(0)),
            Err(_) => {
                let next = compiler.passes().passes().get(self.stages.len() - 1).map_or("", |pass| pass.name());
                Err(Error::new(format!("pass `{next}` has panicked")).with_help("its message is on standard error"))
            }
        }
    }

    fn print(&mut self, compiler: &Compiler, input: &Kernel, lowered: &Kernel, line_table: &LineTable) -> Result<()> {
        runtime_limits::check_signature(input, &compiler.options)?;
        let completed = compiler.complete(lowered)?;
        let module = compiler.print_completed(slice::from_ref(&completed))?;
        let headers = headers_of(input);
        let places = Places::new(&completed, &headers, &module.origins);
        let mut distinct = IndexSet::new();
        for (line, &origin) in module.hlsl.lines().zip(&module.origins) {
            let numbers = places.of_line(origin).into_iter().map(|place| distinct.insert_full(place).0).collect();
            self.hlsl.push((line.into(), numbers));
        }
        for (span, subject) in distinct {
            self.places.push(Place { at: line_table.position(span), touches: self.touches.of(subject) });
        }
        Ok(())
    }

    /// Notes what the next stage's kernel is like, and returns its text as the numbers of its lines.
    fn look_at(&mut self, kernel: &Kernel) -> Vec<usize> {
        self.touches.record(self.stages.len(), kernel);
        self.threads = kernel.grid.threads.each_ref().map(|thread_loop| thread_loop.fixed());
        if let (Some(group), false) = (kernel.grid.fallback_group, self.threads.contains(&None)) {
            self.threads = group.map(Some);
        }
        let shared = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared);
        self.shared_bytes = shared.map(|(_, memory)| runtime_limits::allocated_bytes(memory)).sum();
        kernel.to_string().lines().map(|line| self.lines.insert_full(line.into()).0).collect()
    }

    fn record(&mut self, step: &Step, line_table: &LineTable) {
        let mut stage = Stage { pass: Some(step.pass.name()), counters: step.counters.clone(), ..Stage::default() };
        stage.cost = self.stages.last().map_or(0, |previous| previous.cost);
        if step.changed() {
            let text = self.look_at(step.after);
            let previous_text = self.stages.iter().rev().find_map(|stage| stage.text.as_deref());
            stage.hunks = hunks(previous_text.unwrap_or_default(), &text);
            stage.text = Some(text);
            stage.cost = step.cost();
        }
        for remark in step.remarks {
            let (kind, rule) = match &remark.kind {
                RemarkKind::Applied => ("applied", None),
                RemarkKind::Matched(rule) => ("matched", Some(rule.clone())),
                _ => ("missed", None),
            };
            stage.remarks.push(Note {
                kind,
                rule,
                message: remark.message.clone(),
                at: line_table.position(remark.span),
            });
        }
        self.stages.push(stage);
    }
}
