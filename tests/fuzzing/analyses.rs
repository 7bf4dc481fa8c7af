//! The shared analyses, held to the interpreter. Each test has a pass act on all that an analysis claims, so that a false
//! claim changes what a random kernel computes.

use sylvite::fuzz::{Case, Profile, Tester, Verdict};
use sylvite::ir::{Axis, Expr, Kernel, Op, Result, Rewriter, Scalar, Stmt, StmtId, Value, parse};
use sylvite::passes::analysis::{AffineForms, Aliasing, Effects, FactsInScope, Uniformity, UniformityInfo};
use sylvite::passes::transform::StmtRewrite;
use sylvite::passes::{Context, Options, Pass, Registry, Tuning, pass};

const SEEDS: u64 = 150;

/// Runs random cases with a pass just before `unroll`, where kernels are scalar and still unoptimised.
fn assert_keeps_behaviour(pass: &'static dyn Pass) {
    let mut registry = Registry::default();
    registry.insert(pass, "unroll").unwrap();
    let tester = Tester::new(&registry);
    let mut kernels_changed = 0;
    for seed in 0..SEEDS {
        let mut case = Case::generate(seed, Profile::Full, &registry);
        case.setup.first_passes.clear();
        case.setup.level = 0;
        let outcome = tester.test(&case);
        if let Verdict::Failed(finding) = outcome.verdict {
            panic!("{}\n{}", finding.cause, tester.reduce(case, &finding));
        }
        kernels_changed += u64::from(outcome.fired.contains_key(pass.name()));
    }
    assert!(kernels_changed >= SEEDS / 10, "`{}` changed only {kernels_changed} kernels", pass.name());
}

#[test]
fn an_affine_form_equals_its_value() {
    pass! {
        /// Rebuilds each 32-bit integer from its form.
        struct Rebuild = "rebuild", run, after: [Vectors]
    }
    fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
        let forms = AffineForms::of(kernel);
        kernel.rewrite_ops(|site| {
            let form = forms.get(site.old);
            let is_opaque = form.factors().any(|factor| factor == site.old);
            let zero = site.rewriter.new.int(site.ty, 0);
            (!is_opaque).then(|| form.build_onto(zero, |factor| site.rewriter.value(factor)))
        })
    }
    assert_keeps_behaviour(&Rebuild);
}

#[test]
fn facts_in_scope_hold_where_they_are_claimed() {
    pass! {
        /// Forces each stored integer and its index into its facts, and below each value that it is said not to exceed.
        struct Force = "force", run, after: [Vectors, Predicates]
    }
    struct Forcing<'k>(FactsInScope<'k>);
    fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
        Forcing(FactsInScope::of(kernel)).apply(kernel)
    }
    impl Forcing<'_> {
        fn forced<'b>(&self, rewriter: &Rewriter<'b>, id: StmtId, value: Value) -> Expr<'b> {
            let (kernel, mut new) = (rewriter.old, rewriter.value(value));
            if !new.scalar().is_int() {
                return new;
            }
            let mut here = self.0.at(id);
            let facts = here.facts(value);
            let (zeros, ones) = facts.known_bits();
            new = ((new & !zeros) | ones).max(facts.lowest()).min(facts.highest());
            let scopes = kernel.scopes();
            let peers = kernel.values().filter(|&peer| kernel.ty(peer) == kernel.ty(value) && peer < value);
            for peer in peers.filter(|&peer| scopes[peer].covers(scopes[value])).rev().take(12) {
                if here.is_less(value, peer) {
                    new = new.min(rewriter.value(peer) - 1);
                } else if here.is_at_most(peer, value) {
                    new = new.max(rewriter.value(peer));
                }
            }
            new
        }
    }
    impl StmtRewrite for Forcing<'_> {
        fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
            match &rewriter.old[id] {
                Stmt::Store { place, value } => {
                    let mut new_place = rewriter.place(place);
                    new_place.coordinates[0] = self.forced(rewriter, id, place.index()).value();
                    rewriter.new.store(new_place, self.forced(rewriter, id, *value));
                }
                Stmt::If { condition, then, otherwise, results } => match self.0.at(id).decide(*condition) {
                    Some(holds) => {
                        rewriter.bind_all(results, &self.inline(rewriter, if holds { then } else { otherwise }))
                    }
                    None => self.copy(rewriter, id),
                },
                _ => self.copy(rewriter, id),
            }
        }
    }
    assert_keeps_behaviour(&Force);
}

#[test]
fn statements_that_may_swap_do() {
    pass! {
        /// Swaps each pair of neighbours that may swap, unless the second might use the first's results.
        struct Swap = "swap", run, after: [Vectors, Predicates]
    }
    fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
        let aliasing = Aliasing::of(kernel, context.options());
        let mut body = kernel.body().clone();
        for pair in body.stmts.chunks_exact_mut(2) {
            if kernel[pair[0]].results().is_empty() && aliasing.may_swap(pair[0], pair[1]) {
                pair.swap(0, 1);
            }
        }
        kernel.rewrite_body(|rewriter| drop(rewriter.inline(&body)))
    }
    assert_keeps_behaviour(&Swap);
}

#[test]
fn all_threads_agree_on_a_uniform_value() {
    pass! {
        /// Puts a barrier under a test of each uniform result, which the checker reports if threads disagree.
        struct Agree = "agree", run, after: [Vectors]
    }
    struct Agreeing(UniformityInfo);
    fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
        Agreeing(UniformityInfo::of(kernel)).apply(kernel)
    }
    impl StmtRewrite for Agreeing {
        fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
            self.copy(rewriter, id);
            if self.0.of_control(id) > Uniformity::Block {
                return;
            }
            for &result in rewriter.old[id].results() {
                if self.0.is_block_uniform(result) && rewriter.old.ty(result).scalar.is_int() {
                    let is_odd = rewriter.value(result).binary(Op::And, 1).ne(0);
                    rewriter.new.when(is_odd, || rewriter.new.barrier(Default::default()));
                }
            }
        }
    }
    assert_keeps_behaviour(&Agree);
}

#[test]
fn the_manager_refuses_a_pass_that_makes_a_barrier_less_uniform() {
    pass! {
        /// Puts the whole body under a test that every thread passes, though it does not look so.
        struct Guard = "guard", run
    }
    fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
        kernel.rewrite_body(|rewriter| {
            let builder = rewriter.new;
            builder.when(builder.thread_id(Axis::X).lt(builder.int(Scalar::I32, 4)), || {
                drop(rewriter.inline(kernel.body()))
            });
        })
    }
    let mut registry = Registry::default();
    registry.insert(&Guard, "unroll").unwrap();
    let outcome = |body: &str| {
        let kernel = parse(&format!("syl 1 kernel k(n: i32) {{ for x in threads.x(4) {body} }}")).unwrap().remove(0);
        assert!(Effects::of_region(&kernel, kernel.body()).synchronises());
        registry.pipeline(["guard"]).unwrap().run(kernel, &mut Context::new(&Options::default()), |_| Ok(()))
    };
    let error = outcome("if n == 0 { barrier(shared) }").unwrap_err().to_string();
    assert!(error.contains("pass `guard` makes a barrier depend on a thread's id"), "{error}");
    assert!(outcome("if x < n { barrier(shared) }").is_ok(), "the barrier was no more uniform before");
}

#[test]
fn settings_at_the_ends_of_their_ranges_keep_behaviour() {
    let registry = Registry::default();
    let mut dice = fastrand::Rng::with_seed(1);
    for seed in 0..SEEDS {
        let mut options = Options::default();
        for setting in Tuning::SETTINGS {
            let (least, most) = (*setting.range.start(), *setting.range.end());
            let choices = [least, most, setting.default, most.min(setting.default + 1)];
            options.tuning.set(setting.name, choices[dice.usize(..choices.len())]).unwrap();
        }
        let tuning = options.tuning.clone();
        let mut case = Case::generate(seed, Profile::Full, &registry);
        case.setup.level = 2;
        if let Verdict::Failed(finding) = Tester::new(&registry).with_options(options).test(&case).verdict {
            panic!("{}: {}\n{tuning:?}\n{case}", finding.cause, finding.detail);
        }
    }
}
