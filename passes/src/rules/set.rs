//! A set of rules, indexed for matching.

use std::fmt;
use std::sync::{Arc, LazyLock};

use sylvite_ir::Op;

use super::parse::parse_unchecked;
use super::rule::{Form, Rule, Term};

const BUILT_IN_FILES: [&str; 10] = [
    include_str!("../../rules/arithmetic.rules"),
    include_str!("../../rules/division.rules"),
    include_str!("../../rules/bits.rules"),
    include_str!("../../rules/shifts.rules"),
    include_str!("../../rules/casts.rules"),
    include_str!("../../rules/comparisons.rules"),
    include_str!("../../rules/clamps.rules"),
    include_str!("../../rules/selects.rules"),
    include_str!("../../rules/words.rules"),
    include_str!("../../rules/found.rules"),
];

// A test checks their types, which takes longer than most compilations.
static BUILT_IN: LazyLock<RuleSet> = LazyLock::new(|| {
    RuleSet::new(BUILT_IN_FILES.iter().flat_map(|text| parse_unchecked(text).expect("the built-in rules parse")))
});

/// Rules with distinct names. The default is the built-in ones. A clone is cheap.
#[derive(Clone, Default)]
pub struct RuleSet(
    // `None` stands for the built-in ones, which a compilation that never simplifies need not parse.
    Option<Arc<Indexed>>,
);

struct Indexed {
    rules: Vec<Rule>,
    /// By the outermost operation of the left side, the simplest right sides first.
    by_op: Vec<Vec<Entry>>,
    /// For each operation, whether some left side may have it with a float for its result or its first operand.
    on_floats: Vec<bool>,
}

pub struct Entry {
    pub position: usize,
    pub collapses: bool,
    /// What the first three operands must be able to be. Most rules fail on this alone.
    pub needs: [Shapes; 3],
}

/// A superset of the forms that a value has: a constant, and operations.
#[derive(Clone, Copy, Default)]
pub struct Shapes(u64);

impl Shapes {
    pub const CONSTANT: Shapes = Shapes(1 << 63);

    pub fn of(op: Op) -> Shapes {
        Shapes(1 << (op as u32 % 63))
    }

    pub fn union(self, other: Shapes) -> Shapes {
        Shapes(self.0 | other.0)
    }

    pub fn includes(self, other: Shapes) -> bool {
        self.0 & other.0 == other.0
    }

    fn needed_by(term: &Term) -> Shapes {
        match term.form {
            Form::Op(op, _) => Shapes::of(op),
            _ if term.is_constant => Shapes::CONSTANT,
            _ => Shapes::default(),
        }
    }
}

impl RuleSet {
    /// These rules alone. A rule replaces an earlier one of its name.
    pub fn new(given: impl IntoIterator<Item = Rule>) -> RuleSet {
        let (mut rules, mut positions) = (Vec::new(), rustc_hash::FxHashMap::default());
        for rule in given {
            match *positions.entry(rule.name.clone()).or_insert(rules.len()) {
                known if known < rules.len() => rules[known] = rule,
                _ => rules.push(rule),
            }
        }
        let mut by_op: Vec<Vec<Entry>> = Op::ALL.iter().map(|_| Vec::new()).collect();
        for (position, rule) in rules.iter().enumerate() {
            let Form::Op(op, operands) = &rule.terms[0].form else { continue };
            let need = |at| operands.get(at).map_or(Shapes::default(), |&term| Shapes::needed_by(&rule.terms[term]));
            by_op[*op as usize].push(Entry { position, collapses: rule.collapses(), needs: [0, 1, 2].map(need) });
        }
        for entries in &mut by_op {
            entries.sort_by_cached_key(|entry| (!entry.collapses, rules[entry.position].right_size()));
        }
        let mut on_floats = vec![false; Op::ALL.len()];
        for rule in &rules {
            for term in rule.left() {
                let Form::Op(op, operands) = &term.form else { continue };
                on_floats[*op as usize] |= rule.may_be_float(term) || rule.may_be_float(&rule.terms[operands[0]]);
            }
        }
        RuleSet(Some(Arc::new(Indexed { rules, by_op, on_floats })))
    }

    /// Whether this is the default set itself. Asking does not parse it.
    pub fn is_built_in(&self) -> bool {
        self.0.is_none()
    }

    fn indexed(&self) -> &Indexed {
        self.0.as_deref().unwrap_or_else(|| BUILT_IN.indexed())
    }

    /// This set and more rules, each of which replaces any of its name.
    pub fn with(&self, more: impl IntoIterator<Item = Rule>) -> RuleSet {
        RuleSet::new(self.iter().cloned().chain(more))
    }

    /// This set, but for the rules of these names.
    pub fn without(&self, names: &[impl AsRef<str>]) -> RuleSet {
        RuleSet::new(self.iter().filter(|rule| names.iter().all(|name| name.as_ref() != rule.name)).cloned())
    }

    /// The rules, in the order in which they were given.
    pub fn iter(&self) -> std::slice::Iter<'_, Rule> {
        self.indexed().rules.iter()
    }

    pub(crate) fn get(&self, position: usize) -> &Rule {
        &self.indexed().rules[position]
    }

    pub(crate) fn matches_on_floats(&self, op: Op) -> bool {
        self.indexed().on_floats[op as usize]
    }

    pub(crate) fn rooted_at(&self, op: Op) -> &[Entry] {
        &self.indexed().by_op[op as usize]
    }
}

impl fmt::Debug for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} rules", self.indexed().rules.len())
    }
}
