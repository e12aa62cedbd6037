//! Shamir's secret sharing over AES's field, for key groups. A share is one point for each byte, then their x.

use zeroize::Zeroizing;

use crate::fault::Result;

pub type Bytes = Zeroizing<Vec<u8>>;

/// Without branches or tables, whose timing would depend on the key.
fn times(mut a: u8, b: u8) -> u8 {
    (0..8).fold(0, |product, bit| {
        let term = a & ((b >> bit) & 1).wrapping_neg();
        a = (a << 1) ^ (0x1b & (a >> 7).wrapping_neg());
        product ^ term
    })
}

/// Its 254th power.
fn inverse(a: u8) -> u8 {
    (0..253).fold(a, |power, _| times(power, a))
}

pub fn split(secret: &[u8], shares: u8, threshold: usize) -> Result<Vec<Bytes>> {
    let mut coefficients = Zeroizing::new(vec![0; secret.len() * (threshold - 1)]);
    getrandom::fill(&mut coefficients)?;
    let share = |x: u8| {
        let point =
            |(byte, higher): (&u8, &[u8])| higher.iter().chain([byte]).fold(0, |y, term| times(y, x) ^ term);
        Zeroizing::new(secret.iter().zip(coefficients.chunks(threshold - 1)).map(point).chain([x]).collect())
    };
    Ok((1..=shares).map(share).collect())
}

pub fn combine(shares: &[Bytes]) -> Bytes {
    let points: Vec<(&u8, &[u8])> = shares.iter().filter_map(|share| share.split_last()).collect();
    let mut secret = Zeroizing::new(vec![0; points.first().map_or(0, |(_, ys)| ys.len())]);
    for (x, ys) in &points {
        let others = points.iter().filter(|(other, _)| other != x);
        let weight =
            others.fold(1, |weight, (other, _)| times(weight, times(**other, inverse(**other ^ **x))));
        secret.iter_mut().zip(*ys).for_each(|(byte, y)| *byte ^= times(*y, weight));
    }
    secret
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enough_shares_give_the_secret_and_fewer_do_not() {
        let secret: Vec<u8> = (0..=255).step_by(8).collect();
        let shares = split(&secret, 5, 3).unwrap();
        for run in shares.windows(3).chain([&shares[..]]) {
            assert_eq!(*combine(run), secret);
        }
        assert_ne!(*combine(&shares[..2]), secret);
    }
}
