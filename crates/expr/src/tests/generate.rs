//! Seeded expressions from a grammar. They are well typed, and hardly ever meet a departure from Spring.

/// The payload that they read.
pub const DOCUMENT: &str = r#"{"n": 7, "x": -2.5, "s": "a-b, c", "ok": true, "nil": null, "ns": [3, -1, 2, 3],
    "o": {"n": 4, "s": "É", "o": {"n": 0, "ns": [9]}},
    "os": [{"n": 1, "s": "ab", "ns": [1, 2]}, {"n": 2, "s": "b", "o": {"n": 5}}, {"n": 3, "s": "", "ns": []}]}"#;

/// A name, the forms that end the recursion, and those that go on. `«name»` stands for another rule.
type Rule = (&'static str, &'static [&'static str], &'static [&'static str]);

#[rustfmt::skip]
const GRAMMAR: &[Rule] = &[
    ("any", &[], &[
        "«int»", "«long»", "«real»", "«bool»", "«text»", "«text»", "«ints»", "«texts»", "{a: «int», 'b': «text»}",
        "«word».split('«regex»', «digit» - 2)", "«word».replaceAll('«regex»', '<$0>')", "«word» matches '«regex»'",
        "#jsonPath(payload, '$«path»')", "#jsonPath(payload, '$«path»')", "#jsonPath(payload, '$.os[?(«filter»)].n')",
        "«zoned»", "«zoned».format(T(java.time.format.DateTimeFormatter).ofPattern('«field» «field»/«field»'))",
        "«zoned».until(«zoned», «unit»)", "T(String).format('%«flags»d %«flags».«digit»f', «int», 1.0 * «real»)",
    ]),
    ("digit", &["0", "1", "2", "3", "4", "5", "7", "9"], &[]),
    ("int", &["«digit»", "«digit»«digit»", "-«digit»", "payload.n", "payload.o.n", "headers['count']"], &[
        "«int» + «int»", "«int» - «int»", "(«int») * «digit»", "«int» / («int»)", "«int» % «int»", "(-(«int»))",
        "(«bool» ? «int» : «int»)", "(«text»).length()", "(«text»).indexOf(«word»)",
        "(«text»).lastIndexOf(«word», «int»)", "(«text»).compareTo(«text»)", "(«text»).hashCode() % 100",
        "«ints».size()", "«ints».indexOf(«int»)", "(«ints».^[#this > «digit»] ?: «int»)", "T(Math).abs(«int»)",
        "T(Math).max(«int», «int»)", "T(Math).floorMod(«int», «int»)", "(«digit» ^ «digit» % 100)",
        "T(Integer).parseInt('' + («int»))",
    ]),
    ("long", &["«digit»L", "headers['big']"], &[
        "«long» + «int»", "«int» - «long»", "«long» / «int»", "«long» % 1000", "(«long») * «digit»",
        "T(Math).round(«digit».«digit» - «digit».5)",
    ]),
    ("real", &["«digit».«digit»", "«digit».25e«digit»", "«digit».5e-«digit»", "«digit».«digit»f", "payload.x"], &[
        "«real» + «int»", "«real» - «real»", "«real» * «real»", "«int» / «real»", "«real» % «real»", "«long» * «real»",
        "(-(«real»))", "T(Math).floor(«real»)", "T(Math).sqrt(«real»)", "(«int»).doubleValue()",
    ]),
    ("bool", &["true", "false", "payload.ok", "payload.nil == null"], &[
        "«int» «order» «int»", "«real» «order» «int»", "«long» «order» «real»", "«text» «order» «text»", "!(«bool»)",
        "«bool» and «bool»", "«bool» || «bool»", "(«text»).contains(«word»)", "(«text»).startsWith(«word»)",
        "(«text»).equalsIgnoreCase(«text»)", "«ints».contains(«int»)", "«int» between {«int», «int»}",
        "«real» instanceof T(Double)",
    ]),
    ("order", &["<", "<=", "==", "!=", ">=", ">"], &[]),
    ("word", &[
        "''", "'a'", "'b'", "'abab'", "' a b  1 '", "'Straße'", "'a,b,,'", "'-12.ab'", "payload.s", "payload.o.s",
    ], &[]),
    ("text", &["«word»", "headers.user"], &[
        "«text» + «text»", "«text» + («int»)", "(«long») + «text»", "«text» + («bool»)", "(«text»).toUpperCase()",
        "(«text»).toLowerCase()", "(«text»).trim()", "(«text»).substring(«digit» / 4)",
        "(«text» + 'xyz').substring(1, «digit»)", "(«text»).replace(«word», «word»)",
        "(«text»).replaceFirst('«regex»', «word»)", "(«text» ?: «text»)", "(«bool» ? «text» : «text»)",
        "new StringBuilder(«text»).reverse().append(«int»).toString()", "T(String).join(«word», «texts»)",
        "'' + «digit».«digit»e«digit» / 8", "(payload.nil?.trim() ?: «text»)",
    ]),
    ("ints", &["{1, 2, 3}", "payload.ns", "payload.os.![n]", "#jsonPath(payload, '$..n')"], &[
        "{«int», «int»}", "«ints».?[#this «order» «digit»]", "«ints».![#this * «digit» - 1]", "«texts».![length()]",
    ]),
    ("texts", &["payload.os.![s]"], &["{«text», «text»}", "«texts».?[!isEmpty()]", "«ints».![#this + 'x']"]),
    ("regex", &["«atom»", "«atom»«repeat»"], &[
        "«regex»«regex»", "«regex»|«regex»", "(«atom»«regex»)?", "^«regex»", "«regex»$",
    ]),
    ("atom", &[
        "a", "b", ",", " ", ".", r"\.", r"\d", r"\w", r"\W", r"\s", r"\S", "[a-c]", "[^a]", r"[\d,-]", r"\p{L}", "(ab)",
    ], &[]),
    ("repeat", &["*", "+", "?", "*?", "+?", "{2}", "{1,2}"], &[]),
    ("path", &[".o", ".os", ".ns", "..o", "..ns", ".os[*]", ".*"], &[
        "«path».n", "«path».o", "«path»..n", "«path»[*]", "«path»[«digit»]", "«path»[0]", "«path»[-1]", "«path»[1:]",
        "«path»[:2]", "«path»[0,1]", "«path»[?(@.n > 1)]", ".o«path»", ".os[0]«path»", ".os[*]«path»",
    ]),
    ("filter", &[
        "@.n «order» «digit»", "@.s «order» \"b\"", "@.o", "!@.ns", "@.o.n «order» «digit»", "@.n «order» $.o.n",
        "@.n in [1, «digit»]", "@.s =~ /«atom»«repeat»/", "@.s size «digit»", "@.n == \"2\"",
    ], &["«filter» && «filter»", "«filter» || «filter»", "(«filter»)", "!(«filter»)"]),
    ("zoned", &["T(java.time.Instant).ofEpochMilli(«millis»).atZone(«zone»)"], &[
        "«zoned».plus(«digit»«digit», «unit»)", "«zoned».minus(«digit», «unit»)", "«zoned».withZoneSameInstant(«zone»)",
        "«zoned».truncatedTo(«unit»)",
    ]),
    ("millis", &["1«digit»«digit»«digit»«digit»«digit»0000«digit»00L"], &[]),
    ("zone", &["T(java.time.ZoneId).of('«region»')"], &[]),
    ("region", &["Z", "UTC", "-09:30", "Europe/Oslo", "America/New_York", "Asia/Kolkata"], &[]),
    ("unit", &["T(java.time.temporal.ChronoUnit).«size»"], &[]),
    ("size", &["MILLIS", "SECONDS", "MINUTES", "HOURS", "DAYS", "WEEKS", "MONTHS", "YEARS"], &[]),
    ("field", &[
        "y", "yy", "uuuu", "M", "MM", "MMM", "MMMM", "d", "dd", "D", "DDD", "E", "EEEE", "a", "H", "HH", "h", "mm",
        "ss", "S", "SSSSSS", "X", "XX", "XXX", "x", "xxx", "Z", "ZZZZZ", "VV", "''at''",
    ], &[]),
    ("flags", &["", "+", ",", "9", "-9", "09", "+,012"], &[]),
];

pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn expression(&mut self) -> String {
        self.expand("any", 4)
    }

    fn expand(&mut self, name: &str, depth: u32) -> String {
        let (_, ends, others) = GRAMMAR.iter().find(|rule| rule.0 == name).unwrap();
        let is_end = others.is_empty() || !ends.is_empty() && self.0.u32(..=depth) == 0;
        let forms = if is_end { ends } else { others };
        let parts = forms[self.0.u32(..forms.len() as u32) as usize].split(['«', '»']).enumerate();
        parts
            .map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { self.expand(part, depth.saturating_sub(1)) })
            .collect()
    }
}
