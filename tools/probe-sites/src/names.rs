// SPDX-License-Identifier: GPL-2.0

//! Which symbols are copies of the function that a user has named.

use cpp_demangle::DemangleOptions;

/// What GCC and LLVM put after the name of a function's copy, or of a part of it, followed by a number.
const SUFFIXES: [&str; 7] = [
    ".constprop.",
    ".isra.",
    ".llvm.",
    ".lto_priv.",
    ".part.",
    ".specialized.",
    ".__uniq.",
];

/// A symbol's name without what the compiler has added for a copy or a part.
fn of_original(symbol: &str) -> &str {
    let is_numbered = |(start, suffix): &(usize, &str)| {
        symbol[start + suffix.len()..].starts_with(|next: char| next.is_ascii_digit())
    };
    let numbered = SUFFIXES
        .iter()
        .flat_map(|suffix| symbol.match_indices(suffix))
        .filter(is_numbered);
    let cold = is_cold(symbol).then(|| symbol.rfind(".cold")).flatten();
    &symbol[..numbered
        .map(|(start, _)| start)
        .chain(cold)
        .min()
        .unwrap_or(symbol.len())]
}

/// Whether `symbol` is a fragment that its function jumps to, and so is never called.
pub fn is_cold(symbol: &str) -> bool {
    symbol
        .trim_end_matches(|last: char| last.is_ascii_digit() || last == '.')
        .ends_with(".cold")
}

/// Whether `symbol` is the rest of a function whose first instructions have been inlined in its callers.
pub fn is_remainder(symbol: &str) -> bool {
    symbol[of_original(symbol).len()..].contains(".part.")
}

/// A mangled name of C++, written with these `options`.
fn of_cpp(symbol: &str, options: DemangleOptions) -> Option<String> {
    let is_cpp = symbol.starts_with("_Z") && rustc_demangle::try_demangle(symbol).is_err();
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| is_cpp)?;
    parsed.demangle_with_options(&options).ok()
}

/// A mangled name of Rust, without its hash.
fn of_rust(symbol: &str) -> Option<String> {
    let parsed = rustc_demangle::try_demangle(symbol).ok()?;
    Some(format!("{parsed:#}"))
}

/// A symbol's name as it is written in the source, if it is a mangled name of Rust or C++.
fn demangled(symbol: &str) -> Option<String> {
    of_rust(symbol).or_else(|| of_cpp(symbol, DemangleOptions::new()))
}

/// The name of the function that `symbol` is a copy or a part of, for people.
pub fn function_of(symbol: &str) -> String {
    let original = of_original(symbol.split('@').next().unwrap_or(symbol));
    demangled(original).unwrap_or(original.into())
}

/// A demangled name without the parts that a C++ compiler has added.
fn as_in_source(full: &str) -> String {
    full.replace("(anonymous namespace)::", "")
        .replace("[abi:cxx11]", "")
}

/// `name` without the arguments of any generic in it, such as `<int>`, `::<u8>` or Go's `[int]`.
fn without_generics(name: &str) -> String {
    // Rust writes a method of a type as `<Type<u8>>::method`.
    let name = match name
        .strip_prefix('<')
        .and_then(|rest| rest.rsplit_once(">::"))
    {
        Some((of_type, method)) if !of_type.contains(" as ") => format!("{of_type}::{method}"),
        Some(_) => return name.into(),
        None => name.into(),
    };
    let (mut plain, mut depth, mut previous) = (String::new(), 0, ' ');
    for character in name.chars() {
        match character {
            '<' | '[' => {
                plain.truncate(plain.trim_end_matches("::").len());
                depth += 1;
            }
            '>' | ']' if depth != 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
        previous = character;
    }
    plain
}

/// The last identifier in a typed `name`, such as `encode` in `codec::encode<int>(int)`.
pub fn last_identifier(name: &str) -> String {
    let path = without_generics(&as_in_source(name));
    let path = path.split('(').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().into()
}

/// A function's name as a user has typed it.
pub struct Wanted<'a> {
    pub name: &'a str,
    /// What follows `@` or `@@`.
    pub version: Option<&'a str>,
    /// Some text that every mangled form of it has, so that most symbols need not be demangled.
    hint: String,
}

impl<'a> Wanted<'a> {
    pub fn new(typed: &'a str) -> Self {
        let (name, version) = split_version(typed.trim());
        let mut hint = last_identifier(name);
        if hint.starts_with("operator")
            || !hint
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            hint.clear();
        }
        let version = version.map(|(version, _)| version);
        Self {
            name,
            version,
            hint,
        }
    }

    /// Whether `symbol` is this function, a copy that the compiler has made of it, or an instance of it.
    pub fn matches(&self, symbol: &str) -> bool {
        if symbol == self.name {
            return true;
        }
        if !symbol.contains(&self.hint) || is_cold(symbol) {
            return false;
        }
        let original = of_original(symbol);
        let is_name = |full: &String| {
            let rest = full.strip_prefix(self.name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        };
        let bare = of_cpp(
            original,
            DemangleOptions::new().no_return_type().no_params(),
        );
        let forms = [Some(original.into()), demangled(original), bare];
        forms.into_iter().flatten().any(|full: String| {
            let written = as_in_source(&full);
            [without_generics(&written), written, full]
                .iter()
                .any(is_name)
        })
    }
}

/// Splits `name@VERSION` or `name@@VERSION`, and says whether it is the second, which is the default version.
pub fn split_version(symbol: &str) -> (&str, Option<(&str, bool)>) {
    match symbol.split_once('@') {
        Some((name, version)) => (
            name,
            Some((version.trim_start_matches('@'), version.starts_with('@'))),
        ),
        None => (symbol, None),
    }
}

/// If `symbol` is a function of C++ that is no template's instance, its name with its parameters. Several
/// of those are different functions, and not copies of one.
pub fn overload(symbol: &str) -> Option<String> {
    let original = of_original(symbol);
    let bare = of_cpp(
        original,
        DemangleOptions::new().no_return_type().no_params(),
    )?;
    demangled(original).filter(|_| without_generics(&as_in_source(&bare)) == as_in_source(&bare))
}

/// If the user may have meant `symbol` by `name`: how unlikely that is, and what to type instead.
pub fn near_miss(symbol: &str, name: &str) -> Option<(usize, String)> {
    // Go names a function `main.f`.
    let last_part =
        |full: &str| last_identifier(full.rsplit('.').next().unwrap_or(full)).to_lowercase();
    let (full, typed) = (function_of(symbol), last_part(name));
    let distance = strsim::damerau_levenshtein(&last_part(&full), &typed);
    (distance <= (typed.len() / 4).min(2)).then_some((distance, full))
}

#[test]
fn a_name_matches_its_copies_and_its_instances() {
    for (symbol, name, expected) in [
        ("main", "main", true),
        ("main2", "main", false),
        ("read", "read@@GLIBC_2.17", true),
        ("work.constprop.0.isra.0", "work", true),
        ("work.constprop.0", "work.constprop.0", true),
        ("work.constprop.1", "work.constprop.0", false),
        ("work.part.0.cold", "work", false),
        ("work.llvm.123", "work", true),
        ("main.part.Add", "main", false),
        ("main.Map[go.shape.int]", "main.Map", true),
        ("main.(*T).Add", "main.(*T).Add", true),
        ("main.coldStart", "main.coldStart", true),
        ("_ZN3app4work17h0123456789abcdefE", "app::work", true),
        (
            "_ZN3app12Foo$LT$T$GT$3bar17h0123456789abcdefE",
            "app::Foo::bar",
            true,
        ),
        ("_RINvCs1234_3app4workmEB2_", "app::work", true),
        ("_RINvCs1234_3app4workmEB2_", "app::work::<u32>", true),
        ("_RINvCs1234_3app4workmEB2_", "app::work::<u8>", false),
        ("_ZN3app4workEi", "app::work", true),
        ("_ZN3app4workEi", "app::work(int)", true),
        ("_ZL4copyii.isra.0", "copy", true),
        ("_Z3sumIiET_S0_", "sum", true),
        ("_Z3sumIiET_S0_", "sum<int>", true),
        ("_Z3sumIiET_S0_", "int sum<int>(int)", true),
        ("_ZN3app4workEi.cold", "app::work", false),
        ("_ZN3app6workerEi", "app::work", false),
        ("_ZN2ns4nameB5cxx11Ev", "ns::name", true),
        ("_ZN12_GLOBAL__N_14anonEv", "anon", true),
    ] {
        assert_eq!(
            Wanted::new(name).matches(symbol),
            expected,
            "{symbol} as {name}"
        );
    }
}

#[test]
fn a_name_without_its_path_or_with_a_slip_is_near() {
    for (symbol, name, expected) in [
        (
            "_ZN2rb5codec6encode17h0123456789abcdefE",
            "encode",
            Some("rb::codec::encode"),
        ),
        ("_ZN3app6EncodeEi", "lib::encode", Some("app::Encode(int)")),
        ("encode.constprop.0", "encdoe", Some("encode")),
        ("encode", "encdoe", Some("encode")),
        (
            "_ZN5CodecIiE6encodeEi",
            "encode",
            Some("Codec<int>::encode(int)"),
        ),
        ("_ZL4copyii.isra.0", "cpoy", Some("copy(int, int)")),
        ("main.(*T).Add", "main.T.Add", Some("main.(*T).Add")),
        ("decode", "encode", None),
    ] {
        assert_eq!(
            near_miss(symbol, name).map(|(_, name)| name).as_deref(),
            expected,
            "{symbol}"
        );
    }
}
