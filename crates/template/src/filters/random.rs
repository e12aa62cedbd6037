//! Chance. A seed gives the same values as in Python, because people derive schedules from them.

use sha2::{Digest, Sha512};

use super::Family;
use super::input::{Optional, elements, expected, is_iterable};
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[("random", random), ("shuffle", shuffle)];

/// Python's `random.Random(seed)`, or the system's source, which is fit for secrets.
pub struct Random(Option<Box<Twister>>);

impl Random {
    pub fn system() -> Random {
        Random(None)
    }

    pub fn seeded(seed: &Value) -> Result<Random> {
        let mut bytes = match (seed.as_str(), seed.as_int()) {
            (Some(text), _) => [text.as_bytes(), &Sha512::digest(text.as_bytes())].concat(),
            (_, Some(number)) => number.unsigned_abs().to_be_bytes().to_vec(),
            _ => return Err(expected("a string or an integer as the seed", seed)),
        };
        // The bytes are one large number, and the key is its words from the low end.
        bytes.drain(..bytes.iter().position(|&byte| byte != 0).unwrap_or(bytes.len() - 1));
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte));
        Ok(Random(Some(Box::new(Twister::new(&bytes.rchunks(4).map(word).collect::<Vec<_>>())))))
    }

    /// A number from 0 to just under `limit`.
    pub fn below(&mut self, limit: u128) -> Result<u128> {
        if limit == 0 {
            return Err(Error::invalid("there is nothing to choose from"));
        }
        let bits = u128::BITS - limit.leading_zeros();
        loop {
            let mut number = 0;
            for filled in (0..bits).step_by(32) {
                number |= u128::from(self.word()? >> 32u32.saturating_sub(bits - filled)) << filled;
            }
            if number < limit {
                return Ok(number);
            }
        }
    }

    fn word(&mut self) -> Result<u32> {
        match &mut self.0 {
            Some(twister) => Ok(twister.next()),
            None => getrandom::u32()
                .map_err(|error| Error::invalid(format!("the system gives no randomness: {error}"))),
        }
    }
}

const WORDS: usize = 624;

/// The Mersenne Twister MT19937.
struct Twister {
    state: [u32; WORDS],
    position: usize,
}

impl Twister {
    fn new(key: &[u32]) -> Twister {
        let spread = |word: u32, factor: u32| (word ^ (word >> 30)).wrapping_mul(factor);
        let mut state = [19_650_218; WORDS];
        for at in 1..WORDS {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        let keyed_steps = WORDS.max(key.len());
        for (step, at) in (1..WORDS).cycle().take(keyed_steps + WORDS - 1).enumerate() {
            let index = step % key.len();
            state[at] = if step < keyed_steps {
                (state[at] ^ spread(state[at - 1], 1_664_525))
                    .wrapping_add(key[index])
                    .wrapping_add(index as u32)
            } else {
                (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32)
            };
            if at == WORDS - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Twister { state, position: 0 }
    }

    fn next(&mut self) -> u32 {
        let at = self.position;
        self.position = (at + 1) % WORDS;
        let joined = self.state[at] & (1 << 31) | self.state[self.position] & (u32::MAX >> 1);
        let mut word = self.state[(at + 397) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        self.state[at] = word;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }
}

fn source(templar: &Templar, seed: Option<Value>) -> Result<Random> {
    match seed.given() {
        Some(seed) => Random::seeded(&seed),
        None => templar.scope().note_volatile().map(|()| Random::system()),
    }
}

fn random(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [start, step, seed] = args.bind(["start", "step", "seed"])?;
    let (start, step) = (start.integer_or(0)?, step.integer_or(0)?);
    let mut source = source(templar, seed)?;
    if let Some(end) = value.as_int() {
        let step = if step == 0 { 1 } else { step };
        let span = if (step > 0) == (end > start) { end.abs_diff(start) } else { 0 };
        let steps = source.below(span.div_ceil(step.unsigned_abs()))?;
        return Ok(start.wrapping_add(step.wrapping_mul(steps as i128)).into());
    }
    if start != 0 || step != 0 {
        return Err(Error::invalid("`start` and `step` apply only to an integer"));
    }
    let mut items = templar.iterate(&value)?;
    Ok(items.swap_remove(source.below(items.len() as u128)? as usize))
}

fn shuffle(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [seed] = args.bind(["seed"])?;
    if !is_iterable(&value) {
        return Ok(value);
    }
    // Unlike `random`, this takes 0 and the empty string for no seed.
    let mut source = source(templar, seed.filter(|seed| seed.is_truthy() == Ok(true)))?;
    let mut items = elements(templar, &value)?;
    for last in (1..items.len()).rev() {
        items.swap(last, source.below(last as u128 + 1)? as usize);
    }
    Ok(items.into())
}
