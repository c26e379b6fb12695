//! Kylin's rules for which combinations of dimensions get a cuboid.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Host;
use crate::tagging::{Mask, members};

const MAX_BYTES: usize = 256 << 10;
const MAX_GROUPS: usize = 1000;

/// Why rules cannot be followed. Dimensions are named as the caller wrote them.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error("aggregation_groups is malformed: {0}")]
    Malformed(String),
    #[error("aggregation_groups names \"{0}\", which is not a dimension")]
    Unknown(String),
    #[error("dimension \"{0}\" is in a rule of a group that does not include it")]
    NotIncluded(String),
    #[error("dimension \"{0}\" is both {1} and {2}")]
    Contradiction(String, &'static str, &'static str),
    #[error("the rules allow more than {0} cuboids")]
    TooMany(usize),
    #[error("aggregation_groups is longer than 256 kB, or has more than 1,000 groups")]
    TooLong,
}

/// An aggregation group, as users write it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(alias = "includes")]
    include: Option<Vec<String>>,
    #[serde(default)]
    mandatory: Vec<String>,
    #[serde(default)]
    hierarchies: Vec<Vec<String>>,
    #[serde(default)]
    joints: Vec<Vec<String>>,
}

/// A cuboid of a group has the mandatory dimensions, and at most one choice from each unit.
#[derive(Clone, Serialize, Deserialize)]
struct Group {
    mandatory: Mask,
    units: Vec<Vec<Mask>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rules {
    groups: Vec<Group>,
    max_dimensions: Option<usize>,
}

/// The set of the first `count` dimensions, from 1 to 64.
pub fn base_cuboid(count: usize) -> Mask {
    Mask::MAX >> (Mask::BITS as usize - count)
}

impl Rules {
    /// `find` gives the number of a named dimension, which is below `dimensions`.
    pub fn parse(
        groups: Option<&str>,
        max_dimensions: Option<usize>,
        dimensions: usize,
        mut find: impl FnMut(&str) -> Option<usize>,
    ) -> Result<Self, RuleError> {
        if groups.is_some_and(|text| text.len() > MAX_BYTES) {
            return Err(RuleError::TooLong);
        }
        let malformed = |error: serde_json::Error| RuleError::Malformed(error.to_string());
        let written = match serde_json::from_str(groups.unwrap_or("{}")).map_err(malformed)? {
            serde_json::Value::Array(groups) if groups.len() > MAX_GROUPS => {
                return Err(RuleError::TooLong);
            }
            serde_json::Value::Array(groups) => groups,
            group => vec![group],
        };
        let group = |written: serde_json::Value| {
            // A list would be read as the fields in order.
            if !written.is_object() {
                return Err(RuleError::Malformed(format!("{written} is not an object")));
            }
            Group::new(&Written::deserialize(written).map_err(malformed)?, dimensions, &mut find)
        };
        Ok(Self {
            groups: written.into_iter().map(group).collect::<Result<_, _>>()?,
            max_dimensions,
        })
    }

    /// The base cuboid and all that the rules allow but the empty one, smallest first.
    pub fn cuboids(
        &self,
        dimensions: usize,
        limit: usize,
        host: impl Host,
    ) -> Result<Vec<Mask>, RuleError> {
        let base = base_cuboid(dimensions);
        let mut found = BTreeSet::from([0, base]);
        for group in &self.groups {
            // Each entry is a cuboid, the first unit that it may still use, and how many it may.
            let mut pending = vec![(group.mandatory, 0, self.max_dimensions.unwrap_or(usize::MAX))];
            while let Some((cuboid, first, room)) = pending.pop() {
                host.check_cancel();
                found.insert(cuboid & base);
                if found.len() > limit + 1 {
                    return Err(RuleError::TooMany(limit));
                }
                for (index, unit) in group.units.iter().enumerate().skip(first).filter(|_| room > 0)
                {
                    let adds = |&choice: &Mask| choice & base & !cuboid != 0;
                    let choices = unit.iter().copied().filter(adds);
                    pending.extend(choices.map(|choice| (cuboid | choice, index + 1, room - 1)));
                }
            }
        }
        let mut cuboids: Vec<Mask> = found.into_iter().skip(1).collect();
        sort_for_display(&mut cuboids);
        Ok(cuboids)
    }
}

/// By the number of dimensions, and then as a dictionary would.
pub fn sort_for_display(cuboids: &mut [Mask]) {
    cuboids.sort_by_key(|cuboid| (cuboid.count_ones(), !cuboid.reverse_bits()));
}

impl Group {
    fn new(
        written: &Written,
        dimensions: usize,
        find: &mut impl FnMut(&str) -> Option<usize>,
    ) -> Result<Self, RuleError> {
        let mut number = |name: &String| find(name).ok_or_else(|| RuleError::Unknown(name.clone()));
        let included = match &written.include {
            Some(names) => names.iter().try_fold(0, |mask, name| Ok(mask | 1 << number(name)?))?,
            None => base_cuboid(dimensions),
        };
        let mut roles = vec![None; dimensions];
        // The dimensions of a rule: the first, the first two, and so on.
        let mut claim = |names: &[String], role: &'static str| {
            let (mut prefixes, mut prefix): (Vec<Mask>, Mask) = (Vec::new(), 0);
            for name in names {
                let dimension = number(name)?;
                if included >> dimension & 1 == 0 {
                    return Err(RuleError::NotIncluded(name.clone()));
                }
                if let Some(earlier) = roles[dimension].replace(role) {
                    let later = if earlier == role { "named there again" } else { role };
                    return Err(RuleError::Contradiction(name.clone(), earlier, later));
                }
                prefix |= 1 << dimension;
                prefixes.push(prefix);
            }
            Ok(prefixes)
        };
        let mandatory = claim(&written.mandatory, "mandatory")?.pop().unwrap_or(0);
        let mut units = Vec::new();
        for hierarchy in &written.hierarchies {
            units.push(claim(hierarchy, "in a hierarchy")?);
        }
        for joint in &written.joints {
            units.push(claim(joint, "in a joint")?.pop().into_iter().collect());
        }
        let free = members(included).filter(|&dimension| roles[dimension].is_none());
        units.extend(free.map(|dimension| vec![1 << dimension]));
        units.retain(|unit| !unit.is_empty());
        Ok(Self { mandatory, units })
    }
}
