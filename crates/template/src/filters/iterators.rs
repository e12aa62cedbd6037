//! Tuples drawn from several lists, as Python's `zip` and `itertools` give them.

use super::Family;
use super::input::{Optional, elements, size};
use crate::{Args, Error, Result, Templar, Value, limits};

pub const FILTERS: Family = &[
    ("combinations", combinations),
    ("permutations", permutations),
    ("product", product),
    ("zip", zip),
    ("zip_longest", zip_longest),
];

/// The input and the positional arguments as lists, and the one keyword argument.
fn lists(
    templar: &Templar,
    value: Value,
    mut args: Args,
    keyword: &str,
) -> Result<(Vec<Vec<Value>>, Option<Value>)> {
    let others = std::mem::take(&mut args.positional);
    let [option] = args.bind([keyword])?;
    let mut total = 0;
    let counted = |list| {
        let list = elements(templar, list)?;
        total = limits::item_count(total + list.len())?;
        Ok(list)
    };
    let lists = [&value].into_iter().chain(&others).map(counted).collect::<Result<_>>()?;
    Ok((lists, option))
}

fn rows(lists: &[Vec<Value>], count: Option<usize>, filler: &Value) -> Result<Value> {
    limits::item_count(count.unwrap_or(0).saturating_mul(lists.len()))?;
    let row = |index: usize| Value::tuple(lists.iter().map(|list| list.get(index).unwrap_or(filler).clone()));
    Ok((0..count.unwrap_or(0)).map(row).collect())
}

fn zip(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (lists, strict) = lists(templar, value, args, "strict")?;
    if strict.flag_or(false)? && lists.iter().any(|list| list.len() != lists[0].len()) {
        return Err(Error::invalid("the lists differ in length"));
    }
    rows(&lists, lists.iter().map(Vec::len).min(), &Value::None)
}

fn zip_longest(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (lists, filler) = lists(templar, value, args, "fillvalue")?;
    rows(&lists, lists.iter().map(Vec::len).max(), &filler.unwrap_or_default())
}

/// One tuple for each way to make `width` choices, where choice `n` has `options(n)` options.
fn each_choice(
    width: usize,
    options: impl Fn(usize) -> usize,
    row: impl Fn(&[usize]) -> Value,
) -> Result<Value> {
    let mut picks = vec![0; limits::item_count(width)?];
    let count = (0..width).map(&options).fold(1, usize::saturating_mul);
    limits::item_count(count.saturating_mul(width))?;
    let next = |_| {
        let tuple = row(&picks);
        for (place, pick) in picks.iter_mut().enumerate().rev() {
            *pick = (*pick + 1) % options(place);
            if *pick > 0 {
                break;
            }
        }
        tuple
    };
    Ok((0..count).map(next).collect())
}

fn product(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (lists, repeat) = lists(templar, value, args, "repeat")?;
    let row = |picks: &[usize]| {
        Value::tuple(lists.iter().cycle().zip(picks).map(|(list, &pick)| list[pick].clone()))
    };
    each_choice(lists.len().saturating_mul(repeat.size_or(1)?), |place| lists[place % lists.len()].len(), row)
}

fn permutations(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [width] = args.bind(["r"])?;
    let items = elements(templar, &value)?;
    let row = |picks: &[usize]| {
        // Each pick counts among the items that earlier picks left.
        let mut taken: Vec<usize> = Vec::new();
        Value::tuple(picks.iter().map(|&pick| {
            let index = taken.iter().fold(pick, |index, &earlier| index + usize::from(earlier <= index));
            taken.insert(index - pick, index);
            items[index].clone()
        }))
    };
    each_choice(width.size_or(items.len())?, |place| items.len().saturating_sub(place), row)
}

fn combinations(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [width] = args.exactly(["r"])?;
    let (items, width) = (elements(templar, &value)?, size(&width)?);
    let Some(spare) = items.len().checked_sub(width) else { return Ok(Vec::new().into()) };
    let count = (0..width.min(spare))
        .try_fold(1usize, |count, done| Some(count.checked_mul(items.len() - done)? / (done + 1)));
    limits::item_count(count.unwrap_or(usize::MAX).saturating_mul(width))?;
    let advance = |picks: &Vec<usize>| {
        let place = (0..width).rfind(|&place| picks[place] < place + spare)?;
        Some(picks[..place].iter().copied().chain(picks[place] + 1..).take(width).collect())
    };
    let all = std::iter::successors(Some((0..width).collect()), advance);
    Ok(all.map(|picks| Value::tuple(picks.iter().map(|&pick| items[pick].clone()))).collect())
}
