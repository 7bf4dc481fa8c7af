//! What `sylvite prove` prints.

use std::fmt;

use crate::tools::prove::{Cover, Obligation, Verdict};

/// One mistake usually fails at many types, and a few of them tell the story.
const COUNTEREXAMPLES_SHOWN: usize = 3;

const VACUOUS: &str = "no values satisfy its guards, so it never applies";

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Encodings,
    Rules,
    Passes,
    Analyses,
}

impl Group {
    pub const ALL: [Group; 4] = [Group::Encodings, Group::Rules, Group::Passes, Group::Analyses];

    pub fn name(self) -> &'static str {
        match self {
            Group::Encodings => "encodings",
            Group::Rules => "rules",
            Group::Passes => "passes",
            Group::Analyses => "analyses",
        }
    }

    /// What goes before the subject of one obligation.
    fn member(self) -> &'static str {
        match self {
            Group::Encodings => "encoding in",
            Group::Rules => "rule",
            Group::Passes => "pass",
            Group::Analyses => "analysis",
        }
    }

    /// What has been shown of an obligation that the solver settled.
    fn success(self) -> &'static str {
        match self {
            Group::Encodings => "agree with the interpreter",
            Group::Rules | Group::Passes => "proved",
            Group::Analyses => "proved at sampled facts",
        }
    }
}

/// The verdicts of a group. It displays as a line for each that is not a proof, and a summary.
pub struct Tally<'o> {
    group: Group,
    results: Vec<(&'o Obligation, Verdict)>,
}

impl<'o> Tally<'o> {
    pub fn new(group: Group, obligations: &'o [Obligation], verdicts: Vec<Verdict>) -> Tally<'o> {
        Tally { group, results: obligations.iter().zip(verdicts).collect() }
    }

    /// Testing may stand in for a proof, but not for a rule, which can always be restricted to what is provable.
    pub fn passes(&self, requires_proof: bool) -> bool {
        self.results.iter().all(|(_, verdict)| match verdict {
            Verdict::Proved | Verdict::Enumerated => true,
            Verdict::Unproved(cover) => !requires_proof && self.group != Group::Rules && *cover != Cover::Sampled(0),
            Verdict::False(_) | Verdict::Vacuous => false,
        })
    }

    /// The verdicts, for a file of them.
    pub fn entries(&self) -> impl Iterator<Item = serde_json::Value> {
        self.results.iter().map(|(Obligation { subject, case, .. }, verdict)| {
            let (verdict, message) = match verdict {
                Verdict::Proved | Verdict::Enumerated => ("proved", None),
                Verdict::Unproved(cover) => ("tested", Some(cover.to_string())),
                Verdict::False(counterexample) => ("false", Some(counterexample.clone())),
                Verdict::Vacuous => ("false", Some(VACUOUS.into())),
            };
            let group = self.group.name();
            serde_json::json!({ "group": group, "subject": subject, "case": case, "verdict": verdict, "message": message })
        })
    }

    fn count(&self, is_counted: impl Fn(&Verdict) -> bool) -> usize {
        self.results.iter().filter(|(_, verdict)| is_counted(verdict)).count()
    }

    /// A line for each case of one subject that is not proved.
    fn write_subject(&self, f: &mut fmt::Formatter, results: &[(&Obligation, Verdict)]) -> fmt::Result {
        let subject = format!("{} {}", self.group.member(), results[0].0.subject);
        let mut false_count = 0;
        for (Obligation { case, .. }, verdict) in results {
            let why_false = match verdict {
                Verdict::Proved | Verdict::Enumerated => continue,
                Verdict::Unproved(cover) => {
                    writeln!(f, "unproved: {subject}, {case}: {cover}")?;
                    continue;
                }
                Verdict::False(counterexample) => counterexample,
                Verdict::Vacuous => VACUOUS,
            };
            false_count += 1;
            if false_count <= COUNTEREXAMPLES_SHOWN {
                writeln!(f, "FALSE: {subject}, {case}\n  {why_false}")?;
            }
        }
        if false_count > COUNTEREXAMPLES_SHOWN {
            writeln!(f, "FALSE: {subject}, in {} more cases", false_count - COUNTEREXAMPLES_SHOWN)?;
        }
        Ok(())
    }
}

impl fmt::Display for Tally<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for results in self.results.chunk_by(|(first, _), (second, _)| first.subject == second.subject) {
            self.write_subject(f, results)?;
        }
        let unproved = self.count(|verdict| matches!(verdict, Verdict::Unproved(_)));
        let refuted = self.count(|verdict| matches!(verdict, Verdict::False(_) | Verdict::Vacuous));
        let enumerated = self.count(|verdict| *verdict == Verdict::Enumerated);
        let total = self.results.len();
        write!(f, "{}: {} of {total} cases {}", self.group.name(), total - unproved - refuted, self.group.success())?;
        if enumerated > 0 {
            write!(f, " ({enumerated} by trying every input)")?;
        }
        writeln!(f, ", {unproved} unproved, {refuted} false")
    }
}
