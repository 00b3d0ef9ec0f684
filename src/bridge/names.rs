//! Matches named objects, such as groups and fields, across ranks without making any rank wait.
//!
//! When a rank first learns a name's declaration, by creating the object or from another rank, it passes the
//! declaration up the tree. Every later declaration is compared with the first. Any two ranks have an ancestor in
//! common, so a mismatch is found, at a cost of one message for each rank and name.
//!
//! A mismatch does no harm before it is found: actors and channels are addressed by a fingerprint of the declaration,
//! so ranks that differ never exchange data.

use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::address::{ActorId, CommunicatorId};
use super::wire::{PieceKind, Port};
use crate::base::{Rank, Result, ensure, error, fingerprint};

/// This many generations of a name are remembered. Ranks that need each other's object are never that far apart.
const GENERATIONS: u64 = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NameDeclaration {
    /// The name as errors show it, such as `field "u"`.
    pub name: String,
    /// Each `World` has names of its own.
    communicator: CommunicatorId,
    /// A name can be used again once its object is dropped. This counts the earlier uses.
    generation: u64,
    /// The properties on which ranks must agree. Each completes the sentence "rank 3 asks for ...".
    traits: Vec<String>,
    author: Rank,
}

impl NameDeclaration {
    fn fingerprint(&self) -> u64 {
        fingerprint((self.communicator, &self.name, self.generation, &self.traits))
    }
}

/// Keeps a name in use on this rank.
pub(crate) struct Claim {
    pub fingerprint: u64,
}

#[derive(Default)]
pub(crate) struct NameRegistry {
    /// How often this rank has used each name, and the last claim.
    claims: FxHashMap<(CommunicatorId, String), (u64, Weak<Claim>)>,
    /// The first declaration seen for each name and generation.
    known: FxHashMap<u64, Rc<NameDeclaration>>,
    by_actor: FxHashMap<ActorId, Rc<NameDeclaration>>,
}

impl NameRegistry {
    pub fn claim(
        &mut self,
        communicator: CommunicatorId,
        name: String,
        traits: Vec<String>,
        author: Rank,
    ) -> Result<(Rc<Claim>, NameDeclaration)> {
        let (uses, last) = self.claims.entry((communicator, name.clone())).or_default();
        let is_free = last.strong_count() == 0;
        ensure!(is_free, Invalid, "{name} exists already on this rank; clone its handle, or choose another name");
        let declaration = NameDeclaration { name, communicator, generation: *uses, traits, author };
        let claim = Rc::new(Claim { fingerprint: declaration.fingerprint() });
        *uses += 1;
        *last = Rc::downgrade(&claim);
        Ok((claim, declaration))
    }

    /// Returns true if this is the first declaration of its name and generation, which the parent must be sent. Fails
    /// if its traits differ from those of the first.
    pub fn learn(&mut self, new: &NameDeclaration) -> Result<bool> {
        let key_of = |generation: u64| fingerprint((new.communicator, &new.name, generation));
        if let Some(old) = new.generation.checked_sub(GENERATIONS).and_then(|old| self.known.remove(&key_of(old))) {
            self.by_actor.remove(&ActorId::named(old.fingerprint()));
        }
        let key = key_of(new.generation);
        let Some(old) = self.known.get(&key) else {
            let shared = Rc::new(new.clone());
            self.by_actor.insert(ActorId::named(new.fingerprint()), shared.clone());
            self.known.insert(key, shared);
            return Ok(true);
        };
        let (low, high) = if old.author < new.author { (&**old, new) } else { (new, &**old) };
        match low.traits.iter().zip(&high.traits).find(|(one, other)| one != other) {
            None => Ok(false),
            Some((one, other)) => Err(error!(
                Mismatch,
                "{}: rank {} asks for {one}, rank {} for {other}; build it alike on every rank",
                new.name,
                low.author,
                high.author
            )),
        }
    }

    /// Compares a declaration with the first one of its name, and passes it to the parent if it is that first one.
    pub fn receive(&mut self, port: &mut Port, declaration: &NameDeclaration) {
        match (self.learn(declaration), port.status.topology.parent(port.status.rank)) {
            (Ok(true), Some(parent)) => port.send_control(parent, PieceKind::NameDeclaration, 0, declaration),
            (Ok(_), _) => {}
            (Err(mismatch), _) => port.status.fail(mismatch),
        }
    }

    pub fn of_actor(&self, actor: ActorId) -> Option<Rc<NameDeclaration>> {
        self.by_actor.get(&actor.plain()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_used_again_and_again_takes_no_more_room_and_is_still_compared() {
        let mut names = NameRegistry::default();
        for _ in 0..1000 {
            let (_, own) = names.claim(CommunicatorId::JOB, "u".into(), vec!["a halo of 1".into()], Rank(0)).unwrap();
            assert!(names.learn(&own).unwrap());
            assert!(names.learn(&NameDeclaration { traits: vec!["a halo of 2".into()], ..own }).is_err());
        }
        assert_eq!([names.known.len(), names.by_actor.len()], [GENERATIONS as usize; 2]);
    }
}
