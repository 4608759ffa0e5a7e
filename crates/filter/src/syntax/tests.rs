use proptest::{prelude::*, sample::select};

use super::{
    tree::{BINARY, UNARY},
    *,
};
use crate::value::escaped;

/// With brackets around every operation.
fn print(node: &Node, source: &str) -> String {
    let print = |node: &Node| print(node, source);
    match &node.kind {
        Kind::Number(number) => number.value.to_string(),
        Kind::Text(bytes) => format!("\"{}\"", escaped(bytes, true)),
        Kind::Name(name) | Kind::Builtin(name) => name.clone(),
        Kind::Unary(operator, of) => {
            let (mark, _) = UNARY.iter().find(|it| it.1 == *operator).unwrap();
            format!("({mark}{})", print(of))
        }
        Kind::Binary(operator, left, right) => {
            let (mark, ..) = BINARY.iter().find(|it| it.1 == *operator).unwrap();
            format!("({} {mark} {})", print(left), print(right))
        }
        Kind::Cast(to, of) => format!("(({}){})", &source[to.span.clone()], print(of)),
        Kind::Member {
            of, operator, name, ..
        } => format!("{}{}{name}", print(of), &source[operator.clone()]),
        Kind::Index(of, index) => format!("{}[{}]", print(of), print(index)),
        Kind::Call {
            name, arguments, ..
        } => {
            format!(
                "{name}({})",
                Vec::from_iter(arguments.iter().map(print)).join(", ")
            )
        }
    }
}

fn bracketed(text: &str) -> String {
    let expression: Expression = text.parse().unwrap_or_else(|error| panic!("{error}"));
    print(&expression.root, text)
}

fn refusal(text: &str) -> String {
    text.parse::<Expression>().unwrap_err().to_string()
}

fn printed_expression() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        any::<u64>().prop_map(|it| it.to_string()),
        any::<Vec<u8>>().prop_map(|it| format!("\"{}\"", escaped(&it, true))),
        r"\$?[a-c_]{1,3}(->f|\.g)?",
    ];
    leaf.prop_recursive(5, 40, 2, |of| {
        let types = select(&["u8", "unsigned long", "const struct a **", "pid_t"][..]);
        prop_oneof![
            (select(&UNARY[..]), of.clone()).prop_map(|(op, a)| format!("({}{a})", op.0)),
            (select(&BINARY[..]), of.clone(), of.clone())
                .prop_map(|(op, a, b)| format!("({a} {} {b})", op.0)),
            (types, of.clone()).prop_map(|(ty, a)| format!("(({ty}){a})")),
            (of.clone(), of.clone()).prop_map(|(a, b)| format!("{a}[{b}]")),
            (of.clone(), of).prop_map(|(a, b)| format!("f({a}, {b})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn printing_undoes_parsing(text in printed_expression()) {
        prop_assert_eq!(bracketed(&text), text);
    }

    #[test]
    fn any_text_parses_or_gives_a_printable_error(
        text in r#"([-()\[\]*&!~<>=|,.'"\\$ 0-9ax]|u8|struct |->|é|\x1b|.){0,16}"#,
    ) {
        match Expression::list(&text) {
            Ok(list) => prop_assert!(list.iter().all(|it| it.text().parse::<Expression>().is_ok())),
            Err(error) => prop_assert!(!error.to_string().replace('\n', "").contains(char::is_control)),
        }
    }
}

#[test]
fn operators_bind_as_in_c() {
    for (text, expected) in [
        (
            "a || b && c | d ^ e & f",
            "(a || (b && (c | (d ^ (e & f)))))",
        ),
        (
            "a & b == c < d << e + f * g",
            "(a & (b == (c < (d << (e + (f * g))))))",
        ),
        ("a - b - c", "((a - b) - c)"),
        ("*a->b[1] + -c", "((*a->b[1]) + (-c))"),
        (r#"a !~ "b" && !~c"#, r#"((a !~ "b") && (!(~c)))"#),
        ("(len) - 1", "(len - 1)"),
        ("(len * 2) - 1", "((len * 2) - 1)"),
        ("(u32) - 1", "((u32)(-1))"),
        ("(__wsum)a", "((__wsum)a)"),
        (r#"(name) ~ "a""#, r#"(name ~ "a")"#),
    ] {
        assert_eq!(bracketed(text), expected);
    }
}

#[test]
fn a_list_splits_only_at_its_own_commas() {
    let list = Expression::list(r#" a , f(b, c),"x,y", (d) "#).unwrap();
    let texts: Vec<_> = list.iter().map(Expression::text).collect();
    assert_eq!(texts, ["a", "f(b, c)", r#""x,y""#, "(d)"]);
}

#[test]
fn an_error_marks_the_spot() {
    let expected =
        "unexpected `=`\n    len = 1\n        ^\n  compare with `==`, or match a glob with `~`";
    assert_eq!(refusal("len = 1"), expected);
    assert!(refusal("name == 'lo'").contains("double quotes"));
    assert!(refusal("(a").contains("expected `)`"));
    assert!(refusal("09").contains("octal"));
    assert!(refusal("18446744073709551616").contains("64 bits"));
}

#[test]
fn limits_are_exact() {
    let nested = |depth| "(".repeat(depth) + "1" + &")".repeat(depth);
    let chain = |operators| "1".to_owned() + &"+1".repeat(operators);
    let padded = |length: usize| " ".repeat(length - 1) + "1";
    for text in [nested(MAX_NESTING), chain(MAX_CHAIN), padded(MAX_LENGTH)] {
        text.parse::<Expression>().unwrap();
    }
    assert!(refusal(&nested(MAX_NESTING + 1)).contains("nests more than 32"));
    assert!(refusal(&chain(MAX_CHAIN + 1)).contains("chains more than 128"));
    assert!(refusal(&padded(MAX_LENGTH + 1)).contains("the limit is 4096"));
    for unit in ["(", "!", "*", "(u8)", "f(", "a[", "a->", "a||", "(a*"] {
        let message = refusal(&unit.repeat(MAX_LENGTH / unit.len()));
        assert!(
            message.contains("more than") && message.len() < 400,
            "{message}"
        );
    }
}

#[test]
fn only_kernel_addresses_are_kept_out_of_shared_text() {
    for (text, shared) in [
        (
            " a == (void *)0xFFFF888003A1C000ul || b == 18446744071562067968",
            "a == (void *)ADDRESS || b == ADDRESS",
        ),
        ("a == 0xff11000003a1c000", "a == ADDRESS"),
        ("a == 0xfffffffffffffff2", "a == 0xfffffffffffffff2"),
        ("a & 0xffff0000 && b == -1", "a & 0xffff0000 && b == -1"),
    ] {
        let expression: Expression = text.parse().unwrap();
        assert_eq!(expression.text_without_addresses(), shared);
    }
}
