//! Who has a turn. This is the value of an annotation on a Lease, and every change to it replaces a known version.
//!
//! It holds no times, since the clocks of two nodes need not agree. A holder shows that it is alive by counting up.

use serde::{Deserialize, Serialize};

use crate::model::{digest::Digest, meta::Owner};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnRecord {
    /// The number of the latest turn.
    pub taken: u64,
    pub turns: Vec<Turn>,
    /// The checksum with which a replica last stayed well for its whole turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven: Option<String>,
}

/// The turn of one pod, or in a group of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// Of the holder.
    pub uid: String,
    /// Such as `pod/app-0` or `deployment/app`.
    pub holder: String,
    pub number: u64,
    pub renewals: u64,
    pub state: TurnState,
    /// The config that is being tried, or that failed.
    pub checksum: String,
    /// For a reload: what changed, in words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub changes: String,
    /// For a reload: how many replicas were Ready before it.
    pub ready: u32,
    /// For a rollout: the pod template that it is to replace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Digest>,
    /// For a rollout: finds the workload's pods.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub selector: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnState {
    #[default]
    Trying,
    /// With the cause. Nobody else gets a turn until the holder is well again.
    Failed(String),
    /// It had failed, and now tries a further change. The others still wait.
    Retrying,
}

impl Turn {
    pub fn failure(&self) -> Option<&str> {
        if let TurnState::Failed(cause) = &self.state { Some(cause) } else { None }
    }
}

impl TurnRecord {
    /// A record that someone has damaged counts as empty, and the next turn replaces it.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    pub fn turn_of(&self, uid: &str) -> Option<&Turn> {
        self.turns.iter().find(|turn| turn.uid == uid)
    }

    pub fn without(mut self, uid: &str) -> Self {
        self.turns.retain(|turn| turn.uid != uid);
        self
    }

    /// Puts `turn` in the place of its holder's.
    pub fn with(self, turn: Turn) -> Self {
        let mut record = self.without(&turn.uid);
        record.turns.push(turn);
        record
    }

    /// Like [`Self::with`], and gives the turn the next number.
    pub fn with_new(mut self, turn: Turn) -> Self {
        self.taken = self.taken.wrapping_add(1);
        let number = self.taken;
        self.with(Turn { number, ..turn })
    }
}

/// A Lease as its watch shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedLease {
    /// `None` if it does not exist.
    pub version: Option<String>,
    pub record: TurnRecord,
}

/// A new record for a Lease.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaseWrite {
    pub lease: String,
    /// The version to replace, or `None` to create the Lease.
    pub replaces: Option<String>,
    pub record: TurnRecord,
    /// The Lease is deleted with this object.
    pub owner: Owner,
}
