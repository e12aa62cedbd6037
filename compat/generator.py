"""Seeded Jinja expressions. Most are well typed, and some get an operand of another type on purpose."""

import random
import re

VARIABLES: dict[str, object] = {
    "n": 7,
    "ratio": 2.5,
    "word": "Hello, wide World",
    "lines": "one\ttab \n\n  two\r\nthree\n",
    "path": "/etc/ssh/sshd_config.d/a.conf",
    "numbers": [3, 1, 2, 3],
    "words": ["b", "A", "c", "a"],
    "nested": [1, [2, [3, None]], "x"],
    "table": {"b": 1, "a": 2, "c": {"d": [1]}},
    "users": [{"name": "ann", "uid": 2, "tags": ["x"]}, {"name": "Bob", "uid": 1, "tags": []}],
    "alias": "{{ numbers }}",
    "nothing": None,
}

# Forms are separated by `;` or a line break. In one, a capital letter after `$` stands for an expression of
# that type, and a small letter for a leaf. K is a small number, P a pattern and A anything.
LEAVES = {
    "I": "0; 1; 2; 3; (-1); (-4); 10; 255; 1_000; 0x1f; n; 4294967296; 1536",
    "K": "0; 1; 2; 3; 5; (-1); (-2)",
    "F": "0.0; 0.5; 1.5; 2.5; (-0.25); 1e3; 3.14159; 1e-7; 1e17; ratio",
    "S": """''; 'a'; 'B'; 'a,b, c'; ' pad '; 'éß Ü'; '12'; '-3.5'; 'yes'; 'Off'; "it's"; 'a_b-c d'
        '1.10.2'; '<b>&"</b>'; 'x=1'; word; path; lines; '0644'; '1e3'; 'null'; 'a: b'; '# x'; '1:30'
        '2001-02-03'; '[1, 2]'""",
    "P": "'a'; '^.'; '[a-z]+'; '(l+)(o)'; '.$'; '[ ,]'; 'x*'; '(?i)b|h'; '[0-9]+'",
    "B": "true; false; True",
    "L": """[]; [1]; [0, '', none]; [1.5, 1, true]; ['a', 1]; [[1, 2], [3, 4]]; numbers; words; nested
        alias; users""",
    "D": "{}; {'a': 1}; {'z': none, 'b': [1]}; {'c': {'d': [2], 'e': 'é'}}; {1: 'x'}; table; users[0]",
    "A": "none; nothing; (1, 'a'); $i; $f; $s; $b; $l; $d",
}
FORMS = {
    "I": """$I + $I; $I - $I; $I * $I; $I // $I; $I % $I; $k ** 3; -$I; $I | abs; $A | int; $S | int($k)
        $S | int(base=16); $L | length; $S | length; $D | count; $S | wordcount; $S.find($s)
        $S.rfind($s); $S.count($s); $L.count($a); $L.index($a); $L | sum; $I if $B else $I; $B + $I
        $I | round($k); users | sum(attribute='uid'); $S.index($s); ($k | abs ~ 'K') | human_to_bytes
        $I | random(seed=$s); $F // 1 | int""",
    "K": "$k",
    "P": "$p",
    "F": """$I / $I; $F + $I; $F * $F; $F - $F; $F // $F; $F % $F; $F ** 2; 2 ** $k; -$F; $A | float
        $F | round; $F | round($k); $F | round(1, 'ceil'); $F | round(0, 'floor'); $F | abs; $F | pow(2)
        $I | root; $I | log""",
    "S": r"""$A ~ $A; $S + $S; $S * $k; $S[$k:]; $S[:$k]; $S[::$k]; $S[$k]; $S | upper; $S | lower
        $S | title; $S | capitalize; $S | trim; $S | trim($s); $S | center(9); $S | replace($s, $s)
        $S | replace($s, $s, $k); $S | truncate(8); $S | truncate(6, true, '.', 0); $S | indent($k, true)
        $S | wordwrap(5); $S | reverse; $A | string; $A | to_json; $A | to_nice_json; $A | tojson
        $A | to_yaml; $A | to_nice_yaml(indent=2); $A | type_debug; $S | quote; $S | b64encode
        $S | b64encode | b64decode; $S | hash('md5'); $S | checksum; $S | to_uuid; $S | urlencode
        $D | urlencode; $S | urldecode; $S | escape | string; $S | striptags; $S | basename; $S | dirname
        $S | normpath; [$S, $S] | path_join; $S | comment; $S | regex_escape; $S | regex_replace($p, $s)
        $L | join; $L | join($s); $s.join($L); $S.upper(); $S.title(); $S.swapcase(); $S.casefold()
        $S.capitalize(); $S.strip(); $S.lstrip($s); $S.rstrip($s); $S.zfill(6); $S.ljust(5, '*')
        $S.rjust($k); $S.center(8, '-'); $S.replace($s, $s); $S.removeprefix($s); $S.removesuffix($s)
        '%s-%r' % ($A, $A); '%05d|%x' % ($I, $I); '%.2f|%g|%e' % ($F, $F, $F); '%-4s|' | format($A)
        '{}:{!r}'.format($A, $A); '{:>7,}'.format($I); '{:+08.3f}'.format($F); '{x:^6}'.format(x=$S)
        '{:.1%}'.format($F); $I | human_readable; $I | filesizeformat; $S or $S; $S if $B else $S
        $S | regex_replace($p, '<\\g<0>>'); $S | regex_replace($p, '', count=1, multiline=true)
        $S | indent; $S | comment('c'); $S.expandtabs(4); $S | wordwrap(4, false)
        $A | to_yaml(default_flow_style=false); $A | to_json(sort_keys=true, ensure_ascii=false)
        $A | to_nice_yaml(width=12); '%5.2s|%+d|%%' % ($A, $F); '%(a)s' % $D; '{:{}}'.format($A, $k)
        '{:08b}|{:#x}'.format($I, $I); $S | relpath('/etc'); $S | urlsplit('path')
        $I | human_readable(isbits=true); '%F %T' | strftime($i, utc=true); $A | pprint; $A | quote""",
    "B": """$A == $A; $A != $A; $I < $F; $I <= $I < $I; $S >= $S; $L < $L; $A in $L; $S in $S
        $S not in $D; not $A; $B and $B; $B or $B; $A | bool; $A is truthy
        $A is falsy(convert_bool=true); $A is string; $A is number; $A is integer; $A is float
        $A is boolean; $A is mapping; $A is sequence; $A is iterable; $A is none; $A is defined
        $A is true; $I is even; $I is odd; $I is divisibleby($k); $S is lower; $S is upper
        $S is match($p); $S is search($p, ignorecase=true); $S is version($s, '<'); $S is abs; $L is any
        $L is all; $L is subset($L); $L is superset($L); $L is contains($a); $A is in($L); $A is eq($A)
        $I is gt($F); $F is nan; $S.startswith($s); $S.endswith(($s, $s)); $S.isdigit(); $S.isalpha()
        $S.isalnum(); $S.isspace(); $S.istitle(); $S.islower(); $F.is_integer()
        $S is version($s, '>=', strict=true); $S is regex($p, multiline=true); $S is url
        $S.isidentifier(); $S.isprintable(); $S.isupper()""",
    "L": """[$A, $A]; $L + $L; $L * $k; $L[$k:]; $L[$k:$k]; $L[::-1]; $S | list; $D | list
        range($k, $k) | list; $L | sort; $L | sort(reverse=true, case_sensitive=true); $L | unique
        $L | reverse | list; $L | flatten; $L | flatten(1, skip_nulls=false); $L | batch(2) | list
        $L | batch(3, $a) | list; $L | slice(2) | list; $L | select | list; $L | reject('string') | list
        $L | select('eq', $a) | list; $L | map('string') | list; $L | map('int') | list
        $L | map('default', $a, true) | list; $L | map(attribute='name', default=0) | list
        users | selectattr('uid', 'gt', $I) | list; users | rejectattr('tags') | list
        users | sort(attribute='name'); users | groupby('uid') | map('list') | list
        users | subelements('tags'); $L | zip($L) | list; $L | zip_longest($l, fillvalue=$a) | list
        $l | product($l) | list; $l | combinations(2) | list; $L | union($L) | sort(case_sensitive=true)
        $L | intersect($L) | sort(case_sensitive=true); $L | difference($L) | sort(case_sensitive=true)
        $D | dict2items; $D | dictsort; $D.keys() | list; $D.values() | list; $D.items() | list
        $D | items | list; $S.split(); $S.split($s); $S.rsplit($s, 1); $S | split($s); $S.splitlines()
        $S.partition($s); $S.rpartition($s); $S | regex_findall($p); $S | splitext; $L | shuffle(seed=$s)
        $S.split(none, $k); $S.splitlines(true); $L | unique(case_sensitive=true)
        $D | dictsort(by='value', reverse=true); $l | permutations(2) | list
        $L | map('to_json') | map('from_json') | list""",
    "D": """{$s: $A, 'k': $A}; dict(a=$A); dict($l | zip($L)); $D | combine($D)
        $D | combine($D, recursive=true); $D | combine($D, recursive=true, list_merge='append_rp')
        $D | dict2items | items2dict; $D.copy(); users | items2dict(key_name='name', value_name='uid')
        users | rekey_on_member('name'); $D | to_json | from_json; $D | to_yaml | from_yaml""",
    "A": r"""$I; $F; $S; $B; $L; $D; $L | first; $L | last; $L | min; $L | max; $L[$k]
        $D[$s] | default($a); $D.get($s); $D.get('a', $A); $A | default($A, true); $A and $A; $A or $A
        $B | ternary($A, $A); $A | ternary(1, 2, 3); $S | regex_search($p); $S | from_yaml
        $S | from_json; $k | extract($L); missing | default($A)
        $S | regex_search('(l+)(.)', '\\2', '\\1'); $L | max(case_sensitive=true); $L | sum(start=[])
        $L | random(seed=$s); $A | to_yaml | from_yaml""",
}
MISTYPED = 0.04
DEEPEST = 3


def choices(table: dict[str, str], kind: str) -> list[str]:
    return [form.strip() for form in re.split("[;\n]", table[kind])]


def expression(chance: random.Random, kind: str, depth: int) -> str:
    def operand(slot: re.Match[str]) -> str:
        if slot[1].islower():
            return expression(chance, slot[1].upper(), 0)
        wanted = "A" if chance.random() < MISTYPED else slot[1]
        return f"({expression(chance, wanted, chance.randrange(depth))})"

    return re.sub(r"\$([A-Za-z])", operand, chance.choice(choices(FORMS if depth else LEAVES, kind)))


def expressions(seed: int, count: int) -> list[str]:
    """Distinct ones. A larger count only adds to those of a smaller."""
    chance, found = random.Random(seed), dict[str, None]()
    while len(found) < count:
        found[expression(chance, chance.choice("IFSSSBBLLLDA"), chance.randint(1, DEEPEST))] = None
    return list(found)
