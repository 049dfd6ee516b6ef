use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::frame::status;
use super::mock::{self, Reaction};
use super::*;

fn client(timeout: Duration, max_rate: Option<u64>) -> Bookies {
    Bookies::new(&Access { timeout: Some(timeout), ..Access::default() }, max_rate, Box::new(|_| None)).unwrap()
}

const PATIENT: Duration = Duration::from_secs(60);
const IMPATIENT: Duration = Duration::from_millis(500);

fn found(entry: i64) -> Reaction {
    Reaction::Found(entry.to_string().into())
}

/// The entries that came, in order.
fn read(bookies: &Bookies, bookie: &str, count: i64) -> Result<Vec<i64>, BookieFailure> {
    let mut entries = Vec::new();
    bookies.read(bookie, 7, (0..count).collect(), &mut |entry, answer| {
        assert_eq!(answer, Answer::Found(entry.to_string().into()));
        entries.push(entry);
    })?;
    entries.sort_unstable();
    Ok(entries)
}

/// A script, and the number of requests that it has seen.
fn counted(mut script: impl FnMut(usize, i64) -> Reaction + Send + 'static) -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    (mock::start(move |entry| script(counter.fetch_add(1, SeqCst), entry)), requests)
}

#[test]
fn no_more_than_a_window_is_in_flight_and_a_silent_bookie_is_then_left_alone() {
    let (bookie, requests) = counted(|_, _| Reaction::Silence);
    let bookies = client(IMPATIENT, None);
    for _ in 0..2 {
        assert_eq!(read(&bookies, &bookie, 5000), Err(BookieFailure::Silent));
    }
    assert!(requests.load(SeqCst) <= LARGEST_WINDOW);
}

#[test]
fn a_bookie_with_too_many_requests_gets_fewer_and_each_entry_still_comes_once() {
    // A client that did not shrink its window would be turned away only twice.
    let turned_away = 2 * LARGEST_WINDOW;
    let script = move |number, entry| {
        if number < turned_away { Reaction::Status(status::TOO_MANY_REQUESTS) } else { found(entry) }
    };
    let (bookie, requests) = counted(script);
    let started = Instant::now();
    assert_eq!(read(&client(PATIENT, None), &bookie, 1000), Ok((0..1000).collect()));
    assert_eq!(requests.load(SeqCst), turned_away + 1000);
    assert!(started.elapsed() >= Duration::from_millis(10 + 20 + 40 + 80));

    let always = mock::start(|_| Reaction::Status(status::TOO_MANY_REQUESTS));
    assert_eq!(read(&client(IMPATIENT, None), &always, 1), Err(BookieFailure::Overloaded));
}

#[test]
fn a_broken_connection_is_replaced() {
    let (bookie, _) = counted(|number, entry| if [0, 700].contains(&number) { Reaction::Close } else { found(entry) });
    assert_eq!(read(&client(PATIENT, None), &bookie, 1000), Ok((0..1000).collect()));
}

#[test]
fn each_refusal_has_its_own_words() {
    let failure = |script: fn(i64) -> Reaction| read(&client(PATIENT, None), &mock::start(script), 1).unwrap_err();
    assert_eq!(failure(|_| Reaction::Status(status::UNAUTHORIZED)), BookieFailure::WantsLogin);
    assert_eq!(failure(|_| Reaction::Close), BookieFailure::ClosesAtOnce);
    let too_large = BookieFailure::Protocol("a frame past the size limit".into());
    assert_eq!(failure(|_| Reaction::Bytes(b"HTTP/1.1 400")), too_large);
    assert_eq!(read(&client(PATIENT, None), "shelf-1", 1), Err(BookieFailure::NoAddress));

    let with_tls = Bookies::new(&Access { bookie_tls: true, ..Access::default() }, None, Box::new(|_| None)).unwrap();
    assert_eq!(read(&with_tls, &mock::start(found), 1), Err(BookieFailure::OffersNoTls));
}

#[test]
fn a_given_address_goes_before_the_registered_one() {
    let (given, registered) = (mock::start(found), mock::start(|_| Reaction::Status(status::UNAUTHORIZED)));
    let access = Access { bookie_addresses: vec![("a".into(), given)], ..Access::default() };
    let bookies = Bookies::new(&access, None, Box::new(move |_| Some(registered.clone()))).unwrap();
    assert_eq!([read(&bookies, "a", 1), read(&bookies, "b", 1)], [Ok(vec![0]), Err(BookieFailure::WantsLogin)]);
}

#[test]
fn the_rate_holds_for_all_connections_together() {
    let (bookie, bookies) = (mock::start(|_| Reaction::Found(vec![0; 1000])), client(PATIENT, Some(100_000)));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| bookies.read(&bookie, 7, (0..15).collect(), &mut |_, _| {}).unwrap());
        }
    });
    assert!(started.elapsed() >= Duration::from_millis(490));
}
