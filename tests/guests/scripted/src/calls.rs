//! Every import by its name in the WIT, and every way to misbehave.

use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::bindings::capstan::plugin::types::Error;
use crate::bindings::capstan::plugin::{http, locks, log, objects, pki, plan, ssh};

/// Absent options are empty. `{"raw": TEXT}` is sent as that text, JSON or not.
pub fn bytes(value: &Value) -> Vec<u8> {
    match (value, value["raw"].as_str()) {
        (Value::Null, _) => b"{}".to_vec(),
        (_, Some(raw)) => raw.into(),
        _ => value.to_string().into_bytes(),
    }
}

fn parse(json: Vec<u8>) -> Value {
    serde_json::from_slice(&json).unwrap()
}

/// A body: absent, text, a list of bytes, or `{"zeros": COUNT}`.
fn content(value: &Value) -> Vec<u8> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => text.clone().into_bytes(),
        Value::Array(bytes) => bytes.iter().map(|byte| byte.as_u64().unwrap() as u8).collect(),
        _ => vec![0; value["zeros"].as_u64().unwrap() as usize],
    }
}

/// Adds each stream's start as `NAME`, which must fit in a status, and its length as `NAMEBytes`.
fn with_text<const N: usize>(head: Vec<u8>, streams: [(&str, Vec<u8>); N]) -> Value {
    let mut head = parse(head);
    for (name, bytes) in streams {
        head[name] = String::from_utf8_lossy(&bytes[..bytes.len().min(16 << 10)]).into();
        head[format!("{name}Bytes")] = bytes.len().into();
    }
    head
}

fn answer<T>(result: Result<T, Error>, to_value: impl Fn(T) -> Value) -> Value {
    match result {
        Ok(value) => json!({"ok": to_value(value)}),
        Err(Error { code, message }) => json!({"code": code, "message": message}),
    }
}

pub fn call(name: &str, args: &Value) -> Value {
    let json = |index: usize| bytes(&args[index]);
    let text = |index: usize| args[index].as_str().unwrap();
    let number = |index: usize| args[index].as_u64().unwrap();
    let content = |index: usize| content(&args[index]);
    match name {
        "get" => return answer(objects::get(&json(0)), |object| object.map(parse).into()),
        "list" => return answer(objects::list(&json(0)), |objects| objects.into_iter().map(parse).collect()),
        "kind" => return answer(objects::kind(&json(0)), |kind| kind.map(parse).into()),
        "acquire" => return answer(locks::acquire(&json(0)), parse),
        "generate-key" => return answer(pki::generate_key(&json(0)), Value::from),
        "sign" => return answer(pki::sign(&json(0)), Value::from),
        "inspect" => return answer(pki::inspect(text(0)), parse),
        "send" => {
            return answer(http::send(&json(0), &content(1)), |(head, body)| {
                with_text(head, [("body", body)])
            });
        }
        "resolve" => return answer(http::resolve(&json(0)), parse),
        "host-key" => return answer(ssh::host_key(&json(0)), parse),
        "run" => {
            let output = |(end, stdout, stderr)| with_text(end, [("stdout", stdout), ("stderr", stderr)]);
            return answer(ssh::run(&json(0), &content(1)), output);
        }
        "put" => return answer(ssh::put(&json(0), &content(1)), |()| true.into()),
        "download" => return answer(ssh::download(&json(0)), parse),
        "put-download" => return answer(ssh::put_download(&json(0)), parse),
        "echo" => return args[0].clone(),
        "random" => return std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0).into(),
        "now" => return UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string().into(),
        "look-around" => return look_around(),

        "create" => plan::create(&json(0), &json(1)),
        "apply" => plan::apply(&json(0), &json(1)),
        "patch" => plan::patch(&json(0), &json(1), &json(2)),
        "patch-status" => plan::patch_status(&json(0), &json(1), &json(2)),
        "delete" => plan::delete(&json(0), &json(1)),
        "evict" => plan::evict(&json(0), &json(1)),
        "add-finalizer" => plan::add_finalizer(&json(0), text(1), &json(2)),
        "remove-finalizer" => plan::remove_finalizer(&json(0), text(1), &json(2)),
        "event" => plan::event(&json(0)),
        "release-lock" => plan::release_lock(&json(0), &json(1)),
        "clear-lock" => plan::clear_lock(&json(0), &json(1)),
        "log" => log::write(text(0), text(1), &json(2)),

        "repeat" => (0..number(0)).for_each(|_| drop(call(text(1), &args[2]))),
        "print" => println!("{}", text(0)),
        "panic" => panic!("{}", text(0)),
        "sleep" => std::thread::sleep(Duration::from_millis(number(0))),
        "allocate" => drop(black_box(vec![1u8; (number(0) as usize) << 20])),
        "recurse" => drop(black_box(recurse(0))),
        "spin" => loop {
            black_box(());
        },
        other => panic!("no call is named {other}"),
    }
    Value::Null
}

/// Keeps nothing in linear memory, so that it is the engine's stack that runs out.
#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { recurse(depth + 1).wrapping_pow(3) ^ depth }
}

/// What an instance can see of its machine, and of earlier passes.
fn look_around() -> Value {
    static CALLS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    json!({
        "earlierCalls": CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
        "variables": std::env::vars().count(),
        "canListFiles": std::fs::read_dir("/").is_ok(),
        "canListen": std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
    })
}
