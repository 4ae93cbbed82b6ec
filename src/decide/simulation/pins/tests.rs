//! Random histories of a pinned workload, and what must hold in each.

use std::collections::BTreeMap;

use super::world::{SOURCE, SimPod, World, label_of};
use crate::{decide::hold::Hold, model::notice::Reason};

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct History {
    world: World,
    rng: fastrand::Rng,
    edits: i32,
    /// The webhook has been away, or someone has touched a copy. Pods may then have got the live config.
    is_rough: bool,
    /// Since the last edit: someone has undone a rollout, reroll has taken one back, and someone has restarted the pods.
    was_undone: bool,
    was_rolled_back: bool,
    was_restarted: bool,
    /// The last thing that happened to the template or the config was an undo of the live config, which a leader saw.
    undo_must_stay: bool,
    /// A person's template has come with a bad config, so no rollout by reroll is at fault.
    is_broken_by_a_person: bool,
    counts: BTreeMap<&'static str, usize>,
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

impl History {
    fn new(seed: u64, pins: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let world = World::new(rng.usize(1..4), rng.bool(), pins);
        let (is_rough, was_undone, was_rolled_back, was_restarted, is_broken_by_a_person, counts) = Default::default();
        let undo_must_stay = false;
        Self {
            world,
            rng,
            edits: 0,
            is_rough,
            was_undone,
            was_rolled_back,
            was_restarted,
            undo_must_stay,
            is_broken_by_a_person,
            counts,
        }
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn edit(&mut self, is_good: bool) {
        self.edits += 1;
        self.world.note(&format!("edit {}, good: {is_good}", self.edits));
        self.world.edit("a", if is_good { self.edits } else { -self.edits });
        (self.was_undone, self.was_rolled_back, self.was_restarted, self.undo_must_stay) = Default::default();
    }

    fn disturb(&mut self, may_be_rough: bool) -> Result<(), String> {
        let (kind, mut template) = (self.rng.u8(..if may_be_rough { 15 } else { 12 }), self.world.template().clone());
        self.world.note(&format!("disturbance {kind}"));
        self.undo_must_stay &= !matches!(kind, 0..4 | 7..10);
        let world = &mut self.world;
        match kind {
            0..4 => self.edit(kind < 2),
            4 => world.edit("ignored", self.rng.i32(..)),
            5 | 6 => self.drain()?,
            7 if world.revisions.len() > 1 => {
                let has_it_live = |pod: &SimPod| pod.got == Some(world.live()) && pod.revision == label_of(&template);
                self.undo_must_stay = world.controller.leader.is_some() && world.pods.values().any(has_it_live);
                self.was_undone = true;
                world.set_template(world.revisions[world.revisions.len() - 2].clone(), true);
            }
            7 | 8 => {
                template["spec"]["containers"][0]["image"] = world.version.to_string().into();
                self.is_broken_by_a_person |= world.live() < 0 && !self.was_rolled_back;
                world.set_template(template, false);
            }
            9 => {
                let annotations = template["metadata"]["annotations"].as_object_mut().unwrap();
                annotations.insert("kubectl.kubernetes.io/restartedAt".into(), world.now.to_string().into());
                annotations.sort_keys();
                self.was_restarted = true;
                self.is_broken_by_a_person |= world.live() < 0;
                world.set_template(template, false);
            }
            10 | 11 if world.controller.leader.take().is_none() => world.lead(),
            10 | 11 => {}
            12 | 13 => (self.is_rough, world.controller.webhook_answers) = (true, !world.controller.webhook_answers),
            _ => self.touch_a_copy(),
        }
        let seconds = self.rng.choice([1, 4, 10, 40, 90]).unwrap();
        self.run(seconds)?;
        if self.undo_must_stay && self.world.controller.hold == Some(Hold::TakenBack) {
            self.count("undos that stay");
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<(), String> {
        for name in self.world.pods.keys().cloned().collect::<Vec<_>>() {
            let old = self.world.delete_a_pod(&name);
            let new = self.world.create_a_pod(&old.revision);
            let value = self.world.value_in(self.world.pods[&new].config_map(), "a");
            if old.got.is_some_and(|got| got != self.world.live()) && !self.is_rough {
                self.count("drains of a stale pod");
                ensure(value == old.got, "a drained pod came back with other config")?;
            }
        }
        Ok(())
    }

    fn touch_a_copy(&mut self) {
        let copies = self.world.config_maps.keys().filter(|name| *name != SOURCE).cloned().collect::<Vec<_>>();
        let Some(name) = self.rng.choice(copies) else { return };
        self.is_rough = true;
        self.world.note(&format!("{name} is touched"));
        let mut copy = self.world.config_maps[&name].clone();
        if self.rng.bool() {
            copy.data.insert("a".into(), self.rng.choice([self.world.live(), 9999]).unwrap().to_string());
            self.world.store(&name, copy.data, copy.note);
        } else {
            self.world.config_maps.remove(&name);
            self.world.version += 1;
            self.world.show_a_config_map(&name, true);
        }
    }

    fn run(&mut self, seconds: u32) -> Result<(), String> {
        for _ in 0..seconds {
            self.world.tick();
            for values in std::mem::take(&mut self.world.controller.rollouts) {
                let live = Some(self.world.live());
                self.count("rollouts");
                ensure(self.is_rough || values.iter().any(|value| *value != live), "a rollout was for nothing")?;
                ensure(self.is_rough || !self.undo_must_stay, "an undo was fought")?;
                let was_asked_for = self.was_undone || self.was_restarted || self.is_rough;
                ensure(!self.was_rolled_back || was_asked_for, "a config that was rolled back was tried again")?;
            }
            let reasons = std::mem::take(&mut self.world.controller.reasons);
            ensure(self.is_rough || !reasons.contains(&Reason::PinFailed), "a pin failed for no reason")?;
            if reasons.contains(&Reason::RolledBack) {
                self.count("rollbacks");
                self.was_rolled_back = self.world.controller.hold == Some(Hold::RolledBack) || self.has_the_live_one();
            }
        }
        Ok(())
    }

    fn has_the_live_one(&self) -> bool {
        self.world.pods.values().any(|pod| pod.got == Some(self.world.live()))
    }

    fn let_it_settle(&mut self) -> Result<Vec<Option<i32>>, String> {
        self.world.controller.webhook_answers = true;
        if self.world.controller.leader.is_none() {
            self.world.lead();
        }
        self.run(420)?;
        Ok(self.world.pods.values().map(|pod| pod.got).collect())
    }

    fn play(&mut self) -> Result<(), String> {
        let may_be_rough = self.rng.bool();
        self.run(30)?;
        (0..10).try_for_each(|_| self.disturb(may_be_rough))?;
        let (values, live) = (self.let_it_settle()?, self.world.live());
        let is_delivered = values.iter().all(|value| *value == Some(live));
        ensure(is_delivered || live < 0 || self.was_undone || self.is_rough, "a good edit was missed")?;
        ensure(is_delivered || self.world.controller.hold.is_some(), "a pod is stale, and nothing says why")?;
        let works = values.iter().all(|value| *value >= Some(0));
        ensure(works || self.is_rough || self.is_broken_by_a_person || self.was_undone, "a bad edit has broken it")?;
        let ignored = self.world.value_in(SOURCE, "ignored");
        let follows = |name| self.world.value_in(name, "ignored") == ignored;
        let mut in_use = self.world.pods.values().map(SimPod::config_map);
        ensure(self.is_rough || in_use.all(follows), "an ignored key has not reached a copy")?;

        self.edit(true);
        let (values, revision) = (self.let_it_settle()?, label_of(self.world.template()));
        ensure(self.world.pods.values().all(|pod| pod.revision == revision), "the last rollout has not ended")?;
        ensure(values.iter().all(|value| *value == Some(self.edits)), "the last edit was missed")
    }
}

#[test]
fn a_revision_keeps_its_config_and_no_change_is_missed() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("REROLL_SEED").map_or(0..number("REROLL_HISTORIES").unwrap_or(100), |seed| seed..seed + 1);
    let (mut counts, mut violations) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in seeds.clone() {
        let mut history = History::new(seed, true);
        violations.extend(history.play().err().map(|violation| format!("seed {seed}: {violation}")));
        if seeds.end - seeds.start == 1 {
            println!("{}", history.world.log.join("\n"));
        }
        history.counts.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    assert!(counts.len() == 4 && counts.values().all(|count| *count >= 5), "{counts:?} prove too little");
}

#[test]
fn the_same_histories_fail_without_pins() {
    let violations: Vec<_> = (0..15).filter_map(|seed| History::new(seed, false).play().err()).collect();
    assert!(violations.iter().any(|it| it.contains("a drained pod came back")), "{violations:?}");
}
