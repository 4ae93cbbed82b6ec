//! How soon an edit of a health check takes effect in the real Argo CD.

use std::{
    fmt,
    sync::Mutex,
    thread::sleep,
    time::{Duration, Instant},
};

use jiff::SignedDuration;

use crate::{
    Options,
    contender::{Contender, Controller},
    harness::real_argocd::{ARGOCD_CM, Application, CONTROLLER, HEALTH, Install, RealArgoCd, health_check},
    in_parallel,
    table::{Line, Outcome, Samples},
};

/// reroll's default. An edit that came sooner after a restart would measure this setting.
const MIN_INTERVAL: Duration = Duration::from_secs(30);
const REFRESH_PERIOD: Duration = Duration::from_mins(2);
/// Argo CD's periodic refresh can skip one period of 120 s, and adds up to 60 s of jitter.
const LONGEST_WAIT: Duration = Duration::from_mins(6);

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Core,
    Full,
}

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Health,
    Sync,
}

/// What follows the edit.
#[derive(Clone, Copy, PartialEq)]
enum Reaction {
    Reroll,
    RerollRefresh,
    Nothing,
    RefreshByHand,
    Reloader,
}

impl Reaction {
    /// Whether the effect is left to Argo CD's periodic refresh, which takes minutes.
    fn is_slow(self) -> bool {
        matches!(self, Self::Nothing | Self::Reloader)
    }
}

/// One install, and the edits that it gets.
struct Series {
    shape: Shape,
    reaction: Reaction,
    edits: Vec<Figure>,
}

struct Sample {
    shape: Shape,
    reaction: Reaction,
    figure: Figure,
    time: SignedDuration,
    restarts: usize,
}

impl Series {
    fn all(options: &Options) -> Vec<Self> {
        let mut reactions = vec![Reaction::Reroll, Reaction::RerollRefresh, Reaction::RefreshByHand, Reaction::Nothing];
        reactions.extend(options.reloader.as_ref().map(|_| Reaction::Reloader));
        let mut all = Vec::new();
        for &shape in options.size(&[Shape::Core, Shape::Full][..], &[Shape::Core]) {
            for &reaction in &reactions {
                all.push(Self { shape, reaction, edits: [Figure::Health, Figure::Sync].repeat(options.size(3, 1)) });
            }
        }
        all
    }

    fn install(&self) -> RealArgoCd {
        let install = if self.shape == Shape::Core { Install::core() } else { Install::full() };
        let install = install.set(ARGOCD_CM, HEALTH, &health_check("Degraded"));
        match self.reaction {
            Reaction::Reroll => install,
            Reaction::RerollRefresh => install.annotate(CONTROLLER, "reroll/action", "refresh"),
            Reaction::Nothing | Reaction::RefreshByHand => install.without_reroll(),
            Reaction::Reloader => {
                install.without_reroll().annotate(CONTROLLER, Contender::Reloader.naming_annotation(), "argocd-cm")
            }
        }
        .start()
    }

    /// `turn` keeps one install's restart from taking the CPU while another is timed.
    fn run(&self, argo_cd: &RealArgoCd, turn: &Mutex<()>) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (round, &figure) in self.edits.iter().enumerate() {
            let name = format!("round-{round}");
            let (_turn, application) = if self.reaction.is_slow() {
                let application = prepare(argo_cd, figure, &name);
                sleep(REFRESH_PERIOD.mul_f64(fastrand::f64()));
                (None, application)
            } else {
                sleep(MIN_INTERVAL);
                (Some(turn.lock().unwrap()), prepare(argo_cd, figure, &name))
            };
            let restarts_before = argo_cd.restarts(CONTROLLER);
            let time = self.time_an_edit(argo_cd, &application, figure);
            argo_cd.settle();
            let restarts = argo_cd.restarts(CONTROLLER) - restarts_before;
            argo_cd.delete(&format!("application/{}", application.name));
            samples.push(Sample { shape: self.shape, reaction: self.reaction, figure, time, restarts });
        }
        samples
    }

    /// Each edit leaves the check as the next one needs it.
    fn time_an_edit(&self, argo_cd: &RealArgoCd, application: &Application, figure: Figure) -> SignedDuration {
        let has_taken_effect = || match figure {
            Figure::Health => application.health() == "Progressing",
            Figure::Sync => application.operation() == "Succeeded",
        };
        assert!(!has_taken_effect(), "the effect came before the edit");
        let check = (figure == Figure::Health).then(|| health_check("Progressing"));
        let sent = Instant::now();
        argo_cd.set(ARGOCD_CM, HEALTH, check.as_deref());
        if self.reaction == Reaction::RefreshByHand {
            application.refresh();
        }
        while !has_taken_effect() {
            assert!(sent.elapsed() < LONGEST_WAIT, "the edit did not take effect");
            sleep((sent.elapsed() / 100).max(Duration::from_millis(50)));
        }
        sent.elapsed().try_into().unwrap()
    }
}

/// A new Application, which Argo CD has finished looking at.
fn prepare<'a>(argo_cd: &'a RealArgoCd, figure: Figure, name: &str) -> Application<'a> {
    let application = match figure {
        Figure::Health => argo_cd.widget_application(name),
        Figure::Sync => argo_cd.waiting_application(name),
    };
    application.wait_until_left_alone();
    application
}

/// The samples of one cell of the table.
#[derive(Default)]
struct Cell {
    times: Samples,
    restarts: usize,
}

impl Cell {
    fn of(samples: &[Sample], shape: Shape, figure: Figure, reaction: Reaction) -> Option<Self> {
        let mut cell = None;
        for sample in samples.iter().filter(|it| (it.shape, it.figure, it.reaction) == (shape, figure, reaction)) {
            let cell = cell.get_or_insert_with(Self::default);
            cell.times.add(sample.time);
            cell.restarts += sample.restarts;
        }
        cell
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, restarts: {}", self.times, self.restarts)
    }
}

fn lines(samples: &[Sample], shape: Shape, figure: Figure) -> Option<[Line; 2]> {
    let cell = |reaction| Cell::of(samples, shape, figure, reaction);
    let what = match figure {
        Figure::Health => "Edit to the Application's new health",
        Figure::Sync => "Removal of a check to the end of the sync that waits on it",
    };
    let title = format!("{what}, {} install", if shape == Shape::Core { "core" } else { "full" });
    let others = [
        ("no reloader", Reaction::Nothing),
        ("a refresh by hand", Reaction::RefreshByHand),
        ("Reloader", Reaction::Reloader),
    ];
    let beside = others.into_iter().filter_map(|(name, reaction)| Some(format!("{name} {}", cell(reaction)?)));

    let (default, refresh) = (cell(Reaction::Reroll)?, cell(Reaction::RerollRefresh)?);
    Some([
        Line::new(&title, "15 s", default.to_string(), Some(default.times.median() <= 15_000.0)).beside(beside),
        Line::new(
            "The same, with `reroll/action: refresh`",
            "2 s after the debounce of 5 s",
            refresh.to_string(),
            Some(refresh.times.median() <= 7_000.0),
        ),
    ])
}

pub fn measure(options: &Options) -> Outcome {
    let _reloader = options.reloader.as_ref().map(|_| Controller::start(Contender::Reloader, false));
    let all = Series::all(options);
    let installs = in_parallel(&all, all.len(), Series::install);
    let (runs, turn): (Vec<_>, _) = (all.iter().zip(&installs).collect(), Mutex::new(()));
    let samples = in_parallel(&runs, runs.len(), |(series, argo_cd)| series.run(argo_cd, &turn));
    let samples: Vec<_> = samples.into_iter().flatten().collect();

    let mut table = Vec::new();
    for figure in [Figure::Health, Figure::Sync] {
        for shape in [Shape::Core, Shape::Full] {
            table.extend(lines(&samples, shape, figure).into_iter().flatten());
        }
    }
    let method = "Argo CD's own manifests and settings, with the real controller, repo-server and Redis, and on the full \
                  install the server. From just before the edit of argocd-cm is sent until a new Application of one \
                  custom resource shows the new health, or its sync has succeeded, polled every 50 ms or 1% of the \
                  wait. reroll has its default settings, and its edits are more than `min-interval` apart. Each \
                  contender has its own install. They run side by side, but the quick ones take turns to be timed. \
                  With no reloader and with Reloader, which restarts the controller for any edit of argocd-cm, each \
                  edit comes at a random time in the 120 s after the Application's last refresh. Restarts are the \
                  controller's new pod templates, so one that comes back, as Reloader's do, counts once.";
    Outcome { lines: table, method: method.into() }
}
