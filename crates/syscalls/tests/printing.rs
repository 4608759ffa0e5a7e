//! Lines made from calls that are written out here.

use kflame_syscalls::{Abi, Call, Outcome, Printer, SLOTS, Style, part};
use proptest::prelude::*;

type Blob = (u8, u8, Vec<u8>);

fn print(
    style: Style,
    abi: Abi,
    slot: usize,
    args: [u64; 6],
    result: i64,
    blobs: &[Blob],
) -> String {
    let mut memory = Vec::new();
    for (argument, part, bytes) in blobs {
        memory.extend([argument, part]);
        memory.extend((bytes.len() as u16).to_ne_bytes());
        memory.extend(bytes);
    }
    let call = Call {
        abi,
        slot,
        number: slot as u32,
        args,
        outcome: Outcome::Returned(result),
        time_ns: 5,
        duration_ns: 1_000_012_999,
        pid: 7,
        tid: 8,
        comm: b"a\"\x1b\xff\0junk",
        memory: &memory,
    };
    let mut line = Vec::new();
    Printer::new(style, |_| None).print(&call, &mut line);
    String::from_utf8(line).unwrap()
}

#[test]
fn flags_follow_the_architecture() {
    let args = [-100i64 as u64, 0x1000, 0x4000, 0, 0, 0];
    let path = [(1, part::WHOLE, b"/a\0".to_vec())];
    assert_eq!(
        print(Style::Text, Abi::Arm64, 56, args, 3, &path),
        "8     openat(AT_FDCWD, \"/a\", O_RDONLY|O_DIRECTORY) = 3 <1.000012>\n"
    );
    assert_eq!(
        print(Style::Text, Abi::X86_64, 257, args, -14, &[]),
        "8     openat(AT_FDCWD, 0x1000, O_RDONLY|O_DIRECT) = -1 EFAULT (Bad address) <1.000012>\n"
    );
}

#[test]
fn an_unknown_call_shows_its_registers() {
    assert_eq!(
        print(
            Style::Text,
            Abi::X86_64,
            900,
            [1, 0, 0, 0, 0, 255],
            -600,
            &[]
        ),
        "8     syscall_0x384(arg0=0x1, arg1=0, arg2=0, arg3=0, arg4=0, arg5=0xff) = -1 (errno 600) <1.000012>\n"
    );
}

fn any_blob() -> impl Strategy<Value = Blob> {
    let parts = prop::sample::select(vec![0, 0, 0, 1, 2, 128, 250, 251, 252, 253]);
    let byte = prop_oneof![0..17u8, any::<u8>()];
    (0..6u8, parts, prop::collection::vec(byte, 0..70))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn any_call_is_one_clean_line(
        abi in prop::sample::select(&Abi::ALL[..]),
        args in any::<[u64; 6]>(),
        result in prop_oneof![-600..100i64, any::<i64>()],
        blobs in prop::collection::vec(any_blob(), 0..30),
    ) {
        for slot in (0..SLOTS).filter(|&slot| abi.name(slot).is_some()) {
            let text = print(Style::Text, abi, slot, args, result, &blobs);
            let line = text.strip_suffix('\n').unwrap();
            prop_assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line}");
            let json = print(Style::Json, abi, slot, args, result, &blobs);
            prop_assert!(!json.trim_end().contains(char::is_control), "{json}");
            let object: serde_json::Value = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(&object["ret"], result);
            prop_assert_eq!(&object["comm"], "a\"\x1b\\xff");
        }
    }
}
