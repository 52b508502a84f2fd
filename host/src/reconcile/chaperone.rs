//! Decides whether a candidate's outside call is new: one of a sort that the stable version, on the same
//! inputs, would not make to that server. What a call says may differ. docs/network.md has the rule.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::Routing;
use super::recording::{Exchange, Recording};
use super::serving::Serving;
use crate::outbound::call::Call;
use crate::outbound::{Act, Contact};
use crate::sandbox::{Answer, Question};
use crate::telemetry::shorten;

/// A call that waits for leave to be sent.
pub(super) struct Inquiry {
    pub question: Arc<Question>,
    /// The pass up to the call.
    pub so_far: Arc<Recording>,
    pub leave: oneshot::Sender<()>,
}

/// What a version did outside in one pass, or set out to do.
#[derive(Default)]
pub(super) struct Precedent {
    contacts: Vec<Contact>,
    /// Servers whose answer it lacked, so that its next step there is unknown.
    open_ended: Vec<String>,
    is_cleaning_up: bool,
}

impl Precedent {
    pub fn of(exchanges: &[Exchange], pass: &Recording) -> Self {
        let mut precedent = Self { is_cleaning_up: pass.is_cleaning_up(), ..Self::default() };
        for Exchange { question, answer } in exchanges {
            let Some(contact) = question.outside().map(Call::contact) else { continue };
            if matches!(answer, Answer::Withheld) {
                precedent.open_ended.push(contact.server.clone());
            }
            precedent.contacts.push(contact);
        }
        precedent
    }

    pub fn covers(&self, call: &Contact) -> bool {
        let might_follow = self.open_ended.contains(&call.server);
        match call.act {
            _ if self.contacts.contains(call) => true,
            Act::Read => self.contacts.iter().any(|contact| contact.server == call.server),
            Act::Delete(_) => might_follow && self.is_cleaning_up,
            Act::Method(_) | Act::LogIn => might_follow,
        }
    }
}

/// What a held candidate would do, for people.
pub(super) fn new_call(title: &str) -> String {
    format!("make an outside call ({})", shorten(title, 256))
}

/// Lets a live candidate's calls through one by one, and ends at the first new one, which is never sent.
///
/// It runs beside the candidate and not within its call, so that the stable version's time is its own.
pub(super) async fn first_new_call(
    mut inquiries: mpsc::Receiver<Inquiry>,
    serving: &Serving,
    Routing { stable, policy, .. }: &Routing,
) -> Inquiry {
    let mut precedent = Precedent::default();
    while let Some(inquiry) = inquiries.recv().await {
        let Some(contact) = inquiry.question.outside().map(Call::contact) else { continue };
        if !precedent.contacts.contains(&contact) {
            let second_opinion = serving.rerun(&inquiry.so_far, stable, policy).await;
            precedent =
                Precedent::of(&second_opinion.map_or_else(Vec::new, |it| it.calls()), &inquiry.so_far);
        }
        if !precedent.covers(&contact) {
            return inquiry;
        }
        let _ = inquiry.leave.send(());
    }
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(contacts: &[Act], is_open_ended: bool, is_cleaning_up: bool) -> [bool; 5] {
        let at = |server: &str, act: &Act| Contact { server: server.to_owned(), act: act.clone() };
        let precedent = Precedent {
            contacts: contacts.iter().map(|act| at("a", act)).collect(),
            open_ended: Vec::from_iter(is_open_ended.then(|| "a".to_owned())),
            is_cleaning_up,
        };
        let (post, put) = (Act::Method("POST".into()), Act::Method("PUT".into()));
        [Act::Read, post, put, Act::Delete("/x".into()), Act::Delete("/y".into())].map(|act| {
            assert!(!precedent.covers(&at("b", &act)));
            precedent.covers(&at("a", &act))
        })
    }

    #[test]
    fn a_call_is_covered_by_one_of_its_sort_to_the_same_server() {
        assert_eq!(covered(&[], false, true), [false; 5]);
        assert_eq!(covered(&[Act::Read], false, true), [true, false, false, false, false]);
        assert_eq!(covered(&[Act::Method("POST".into())], false, false), [true, true, false, false, false]);
        assert_eq!(covered(&[Act::Delete("/x".into())], false, false), [true, false, false, true, false]);
    }

    #[test]
    fn doubt_covers_a_deletion_only_while_the_object_is_being_deleted() {
        assert_eq!(covered(&[Act::Read], true, false), [true, true, true, false, false]);
        assert_eq!(covered(&[Act::Read], true, true), [true; 5]);
    }
}
