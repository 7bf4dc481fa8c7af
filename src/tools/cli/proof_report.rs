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
        ["encodings", "rules", "passes", "analyses"][self as usize]
    }

    fn member(self) -> &'static str {
        ["encoding in", "rule", "pass", "analysis"][self as usize]
    }

    /// What has been shown of an obligation that the solver settled.
    fn success(self) -> &'static str {
        ["agree with the interpreter", "proved", "proved", "proved at sampled facts"][self as usize]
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
    pub fn passes(&self) -> bool {
        self.results.iter().all(|(_, verdict)| match verdict {
            Verdict::Proved | Verdict::Enumerated => true,
            Verdict::Unproved(cover) => self.group != Group::Rules && *cover != Cover::Sampled(0),
            Verdict::False(_) | Verdict::Vacuous => false,
        })
    }
}

impl fmt::Display for Tally<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (member, mut unproved, mut wrong) = (self.group.member(), 0, 0);
        for results in self.results.chunk_by(|a, b| a.0.subject == b.0.subject) {
            let (subject, wrong_before) = (&results[0].0.subject, wrong);
            for (Obligation { case, .. }, verdict) in results {
                match verdict {
                    Verdict::Proved | Verdict::Enumerated => {}
                    Verdict::Unproved(cover) => {
                        unproved += 1;
                        writeln!(f, "unproved: {member} {subject}, {case}: {cover}")?;
                    }
                    Verdict::False(_) | Verdict::Vacuous => {
                        let why = if let Verdict::False(why) = verdict { why } else { VACUOUS };
                        wrong += 1;
                        if wrong - wrong_before <= COUNTEREXAMPLES_SHOWN {
                            writeln!(f, "FALSE: {member} {subject}, {case}\n  {why}")?;
                        }
                    }
                }
            }
            if wrong - wrong_before > COUNTEREXAMPLES_SHOWN {
                writeln!(
                    f,
                    "FALSE: {member} {subject}, in {} more cases",
                    wrong - wrong_before - COUNTEREXAMPLES_SHOWN
                )?;
            }
        }
        let (name, all, success) = (self.group.name(), self.results.len(), self.group.success());
        write!(f, "{name}: {} of {all} cases {success}", all - unproved - wrong)?;
        match self.results.iter().filter(|(_, verdict)| *verdict == Verdict::Enumerated).count() {
            0 => {}
            count => write!(f, " ({count} by trying every input)")?,
        }
        writeln!(f, ", {unproved} unproved, {wrong} false")
    }
}
