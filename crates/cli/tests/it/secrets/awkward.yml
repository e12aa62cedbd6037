# top
text: plain words # behind
ints: [12, -3, 0644, 0o17, 0x1F, 1_000, 9007199254740993]
floats: [1.50, 1.0, 1.0e+3, 1.0e+30, 0.00000012, 1234567.5, -.inf]
flags: [true, False]
words: [yes, "no", "0644", "1e3", 1:30, "2020-01-02", "null", "~", 10.0.0.1, "-", "a: b", "#x", " lead", "it's", "{{ x }}"]
nothing: null
empty: ""
times: [2020-01-02, 2020-1-2T03:04:05.120+02:00, 2020-01-02 03:04:05, 2020-01-02T03:04:05]
lines: |
  one
   two
unfinished: "a\nb"
spaced: "a \nb"
kept: "  a\nb\n\n"
windows: "a\r\nb\r\n"
tab: "a\tb"
"clé 😀": "é😀"
map: &shared
  # inside
  key: value
  # foot
list:
  # first
  - a
  - [1, [2, "x\ny"]]
  - x: 1
    z:
      deep: [{}, [], null, ""]
alias: *shared
merged:
  <<: *shared
open_unencrypted:
  # stays
  values: [1.5, 2020-01-02, 0644, true, "x\ny", "ENC[AES256_GCM,data:no]"]
#
# end
---
# second
second: document
