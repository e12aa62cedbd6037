//! Processors, from `/proc/cpuinfo`.

use std::collections::HashSet;

use aplomb_protocol::{Fields, fields};

/// The lines whose values make up the fact `processor`.
const DESCRIBING: &[&str] = &["processor", "Processor", "vendor_id", "Vendor", "model name", "cpu"];

pub fn lines(cpuinfo: &str) -> impl Iterator<Item = (&str, &str)> {
    cpuinfo.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.trim(), value.trim()))
}

pub fn facts(cpuinfo: &str) -> Fields {
    let values = |wanted: &'static str| {
        lines(cpuinfo).filter(move |(name, _)| *name == wanted).map(|(_, value)| value)
    };
    let first_number = |name| values(name).next()?.parse::<usize>().ok().filter(|number| *number > 0);
    let listed = values("processor").count();
    let sockets = match values("physical id").collect::<HashSet<_>>().len() {
        0 => listed,
        sockets => sockets,
    };
    let cores = first_number("cpu cores").unwrap_or(1);
    // Where only some cores have two threads, Ansible's rounding is kept, since files are rendered from it.
    let threads = (first_number("siblings").unwrap_or(1) as f64 / cores as f64).round_ties_even() as usize;
    let described = lines(cpuinfo).filter(|(name, _)| DESCRIBING.contains(name)).map(|(_, value)| value);
    let mut facts = fields! {
        "processor" => described.collect::<Vec<_>>(),
        "processor_count" => sockets,
        "processor_cores" => cores,
        "processor_threads_per_core" => threads,
        "processor_vcpus" => sockets * cores * threads,
        "processor_nproc" => rustix::thread::sched_getaffinity(None).map_or(listed, |usable| usable.count() as usize),
    };
    if let Some(flags) = values("flags").next() {
        facts.extend(fields! { "flags" => flags.split_whitespace().collect::<Vec<_>>() });
    }
    facts
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::Data;

    fn x86(sockets: usize, cores: usize, siblings: usize) -> String {
        let one = |number: usize| {
            format!(
                "processor\t: {number}\nvendor_id\t: V\ncpu family\t: 6\nmodel name\t: M: 2\nphysical id\t: {}\n\
                 siblings\t: {siblings}\ncpu cores\t: {cores}\nflags\t\t: a b\n\n",
                number % sockets
            )
        };
        (0..sockets * siblings).map(one).collect()
    }

    #[test]
    fn counts() {
        let arm =
            "processor\t: 0\nFeatures\t: fp\n\nprocessor\t: 1\nFeatures\t: fp\n\nModel\t: Raspberry Pi 4\n";
        let cases =
            [(x86(2, 2, 4), [2, 2, 2, 8]), (x86(1, 2, 3), [1, 2, 2, 4]), (arm.to_owned(), [2, 1, 1, 2])];
        for (cpuinfo, expected) in cases {
            let facts = super::facts(&cpuinfo);
            let found = ["count", "cores", "threads_per_core", "vcpus"]
                .map(|name| facts[&format!("processor_{name}")].clone());
            assert_eq!(found, expected.map(Data::Int));
        }
    }

    #[test]
    fn descriptions() {
        let facts = super::facts(&x86(1, 2, 2));
        assert_eq!(facts["processor"], vec!["0", "V", "M: 2", "1", "V", "M: 2"].into());
        assert_eq!(facts["flags"], vec!["a", "b"].into());
    }
}
