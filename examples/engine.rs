//! A trading engine's use of a compiled pipeline. It prints each row: time, status, score, side and the features.
//!
//! ```text
//! pretick build examples/binance/pipeline.json --emit c -o build/alpha
//! make -C build/alpha -f alpha.mk
//! rustc --edition 2021 -O examples/engine.rs -L build/alpha -o build/engine
//!
//! build/engine EVENTS [STATE]   plays a file of events. It goes on from the snapshot STATE, and leaves its own there.
//! build/engine                  reads its own best levels, in lines of: time bid bidSize ask askSize
//! ```
use std::ffi::{c_void, CStr};
use std::io::{self, BufRead, Write};
use std::sync::mpsc::{self, Receiver};
use std::os::raw::c_char;
use std::{env, fs, mem, ptr, slice};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

// These follow alpha_pipeline.h.
const NO_ROW: i32 = -7;
const MORE_TO_PREPARE: i32 = -10;

#[repr(C)]
struct Event { time: i64, price: f64, size: f64, kind: u8, flags: u8, instrument: u16, column: u16, spare: u16 }
#[repr(C)]
struct Level { price: f64, size: f64 }
#[repr(C)]
struct Signal { time: i64, status: i64, bid: f64, ask: f64, score: f64, side: i64 }

#[link(name = "alpha_pipeline", kind = "static")]
extern "C" {
    fn alpha_message(status: i32) -> *const c_char;
    fn alpha_status_name(status: i64) -> *const c_char;
    fn alpha_feature_name(number: i64) -> *const c_char;
    fn alpha_pipeline_new() -> *mut c_void;
    fn alpha_pipeline_free(pipeline: *mut c_void);
    fn alpha_pipeline_give(pipeline: *mut c_void, events: *const Event, count: usize) -> i32;
    fn alpha_pipeline_give_levels(
        pipeline: *mut c_void, instrument: u16, time: i64,
        bids: *const Level, bid_count: usize, asks: *const Level, ask_count: usize,
    ) -> i32;
    fn alpha_pipeline_next(pipeline: *mut c_void) -> i32;
    fn alpha_pipeline_prepare_step(pipeline: *mut c_void) -> i32;
    fn alpha_pipeline_signal(pipeline: *const c_void) -> *const Signal;
    fn alpha_pipeline_features(pipeline: *const c_void) -> *const f64;
    fn alpha_pipeline_max_snapshot() -> usize;
    fn alpha_pipeline_snapshot(pipeline: *mut c_void, buffer: *mut u8, capacity: usize) -> usize;
    fn alpha_pipeline_restore(pipeline: *mut c_void, snapshot: *const u8, size: usize) -> i32;
}

fn check(status: i32) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(alpha_message(status)) }.to_string_lossy().into()),
    }
}

struct Pipeline { handle: *mut c_void, width: usize }

type OnRow<'a> = &'a mut dyn FnMut(&Signal, &[f64]) -> io::Result<()>;

impl Pipeline {
    fn new() -> Result<Self> {
        let handle = unsafe { alpha_pipeline_new() };
        if handle.is_null() {
            return Err("the library is for another CPU, or memory is short".into());
        }
        let width = (0..).take_while(|&i| !unsafe { alpha_feature_name(i) }.is_null()).count();
        Ok(Self { handle, width })
    }

    fn play(&mut self, events: &[Event], on_row: OnRow) -> Result<()> {
        check(unsafe { alpha_pipeline_give(self.handle, events.as_ptr(), events.len()) })?;
        self.take_rows(on_row)
    }

    fn play_levels(&mut self, time: i64, bids: &[Level], asks: &[Level], on_row: OnRow) -> Result<()> {
        check(unsafe { alpha_pipeline_give_levels(self.handle, 0, time, bids.as_ptr(), bids.len(), asks.as_ptr(), asks.len()) })?;
        self.take_rows(on_row)
    }

    fn take_rows(&mut self, on_row: OnRow) -> Result<()> {
        loop {
            match unsafe { alpha_pipeline_next(self.handle) } {
                NO_ROW => return Ok(()),
                status => check(status)?,
            }
            let signal = unsafe { &*alpha_pipeline_signal(self.handle) };
            on_row(signal, unsafe { slice::from_raw_parts(alpha_pipeline_features(self.handle), self.width) })?;
        }
    }

    /// Does one slice of the work for the coming rows, and tells whether more is left.
    fn prepare_step(&mut self) -> Result<bool> {
        match unsafe { alpha_pipeline_prepare_step(self.handle) } {
            MORE_TO_PREPARE => Ok(true),
            status => check(status).map(|()| false),
        }
    }

    fn snapshot(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; unsafe { alpha_pipeline_max_snapshot() }];
        let size = unsafe { alpha_pipeline_snapshot(self.handle, bytes.as_mut_ptr(), bytes.len()) };
        bytes.truncate(size);
        bytes
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<()> {
        check(unsafe { alpha_pipeline_restore(self.handle, bytes.as_ptr(), bytes.len()) })
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        unsafe { alpha_pipeline_free(self.handle) }
    }
}

fn read_events(path: &str) -> Result<Vec<Event>> {
    let bytes = fs::read(path)?;
    let records = bytes.chunks_exact(mem::size_of::<Event>());
    if !records.remainder().is_empty() {
        return Err("the last event is cut short".into());
    }
    Ok(records.map(|record| unsafe { ptr::read_unaligned(record.as_ptr().cast()) }).collect())
}

/// Prepares until the next message comes, so that it waits for one slice at most.
fn next_message<T>(pipeline: &mut Pipeline, messages: &Receiver<T>) -> Result<Option<T>> {
    loop {
        if let Ok(message) = messages.try_recv() {
            return Ok(Some(message));
        }
        if !pipeline.prepare_step()? {
            return Ok(messages.recv().ok());
        }
    }
}

fn read_levels(pipeline: &mut Pipeline, on_row: OnRow) -> Result<()> {
    let (sender, lines) = mpsc::sync_channel(1024);
    std::thread::spawn(move || io::stdin().lock().lines().try_for_each(|line| sender.send(line)));
    while let Some(line) = next_message(pipeline, &lines)? {
        match line?.split_whitespace().collect::<Vec<_>>()[..] {
            [time, bid, bid_size, ask, ask_size] => {
                let bid = Level { price: bid.parse()?, size: bid_size.parse()? };
                let ask = Level { price: ask.parse()?, size: ask_size.parse()? };
                pipeline.play_levels(time.parse()?, &[bid], &[ask], on_row)?;
            }
            _ => return Err("a line must be: time bid bidSize ask askSize".into()),
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    let mut out = io::stdout().lock();
    // An engine sends its order here, if signal.side is not 0.
    let mut print = |signal: &Signal, features: &[f64]| {
        let status = unsafe { CStr::from_ptr(alpha_status_name(signal.status)) }.to_string_lossy();
        write!(out, "{} {status} {:?} {}", signal.time, signal.score, signal.side)?;
        features.iter().try_for_each(|feature| write!(out, " {feature:?}"))?;
        writeln!(out)
    };

    let events = match env::args().nth(1) {
        Some(path) => read_events(&path)?,
        None => return read_levels(&mut pipeline, &mut print),
    };
    let state = env::args().nth(2);
    if let Some(path) = state.as_ref().filter(|path| fs::metadata(path).is_ok()) {
        pipeline.restore(&fs::read(path)?)?;
    }
    pipeline.play(&events, &mut print)?;
    if let Some(path) = state {
        let draft = format!("{path}.part");
        fs::write(&draft, pipeline.snapshot())?;
        fs::rename(draft, path)?;
    }
    Ok(())
}
