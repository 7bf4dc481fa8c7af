//! Loading from the views that have only words, whatever the elements are: raw and constant buffers.

use rustc_hash::FxHashMap;
use sylvite_ir::{MemoryId, Place, Scalar, StmtId, Value};
use sylvite_passes::analysis;

use super::Printer;
use super::literal::type_name;

/// The loads that share a wide load.
#[derive(Default)]
pub struct WideLoads {
    /// Each load's group, and its position there.
    members: FxHashMap<StmtId, (usize, u32)>,
    /// Each group's length, and once its first load has been printed, its words.
    groups: Vec<(u32, Vec<String>)>,
}

impl Printer<'_> {
    pub(super) fn group_loads(&mut self, raw: &[MemoryId]) {
        let groups = if raw.is_empty() { Vec::new() } else { analysis::dense_loads(self.kernel) };
        for (number, group) in groups.iter().filter(|group| raw.contains(&group.memory)).enumerate() {
            self.wide.members.extend(group.loads.iter().zip(0..).map(|(&id, position)| (id, (number, position))));
            self.wide.groups.push((group.loads.len() as u32, Vec::new()));
        }
    }

    /// Loads from `buffer`, which is raw unless it is `constant`.
    pub(super) fn load_from_words(&mut self, id: StmtId, result: Value, place: &Place, buffer: &str, constant: bool) {
        let memory = &self.kernel[place.memory];
        let width = memory.host.bytes().min(4);
        let (word, shift) = match self.wide.members.get(&id).copied() {
            Some((group, position)) => {
                if self.wide.groups[group].1.is_empty() {
                    let offset = self.byte_offset(place, position, width);
                    self.wide.groups[group].1 = self.load_wide(buffer, &offset, self.wide.groups[group].0, width);
                }
                let (word, byte) = (position * width / 4, position * width % 4);
                (self.wide.groups[group].1[word as usize].clone(), (byte > 0).then(|| (8 * byte).to_string()))
            }
            None => {
                let offset = self.byte_offset(place, 0, width);
                let word = match (constant, width) {
                    (true, _) => format!("{buffer}[{offset} >> 4][({offset} >> 2) & 3]"),
                    (false, 4) => format!("{buffer}.Load({offset})"),
                    (false, _) => format!("{buffer}.Load({offset} & ~3u)"),
                };
                (word, (width < 4).then(|| format!("({offset} << 3)")))
            }
        };
        let (field, spare) = (shift.map_or(word.clone(), |shift| format!("({word} >> {shift})")), 32 - 8 * width);
        let element = match memory.host {
            Scalar::F16 => format!("f16tof32({field})"),
            _ if spare == 0 => format!("as{}({field})", type_name(memory.element)),
            signed if signed.is_signed() => format!("int({field}) << {spare} >> {spare}"),
            _ => format!("{field} & {:#x}u", u32::MAX >> spare),
        };
        self.define(result, element);
    }

    /// A variable that holds the offset of the element `back` places before this one.
    fn byte_offset(&mut self, place: &Place, back: u32, width: u32) -> String {
        let (offset, index) = (self.names.local("offset"), self.value(place.index()));
        let less = if back > 0 { format!(" - {}", back * width) } else { String::new() };
        self.line(format_args!("uint {offset} = uint({index}) * {width}{less};"));
        offset
    }

    /// Loads `count` elements, and returns them packed into words.
    fn load_wide(&mut self, buffer: &str, offset: &str, count: u32, width: u32) -> Vec<String> {
        let (bytes, whole) = (count * width, self.names.local("words"));
        // Narrow elements may start anywhere in a word, and so spill into one more.
        let sure = if width == 4 { count } else { (bytes - width).div_ceil(4) };
        let size = if sure > 1 { sure.to_string() } else { String::new() };
        let aligned = if width == 4 { "" } else { " & ~3u" };
        self.line(format_args!("uint{size} {whole} = {buffer}.Load{size}({offset}{aligned});"));
        let mut words: Vec<String> = "xyzw".chars().take(sure as usize).map(|lane| format!("{whole}.{lane}")).collect();
        if width == 4 {
            return words;
        }
        let (last, shift) = (self.names.local("last"), self.names.local("shift"));
        self.line(format_args!(
            "uint {last} = {buffer}.Load(({offset} + {}) & ~3u), {shift} = {offset} << 3;",
            bytes - 1
        ));
        words.push(last);
        let packed = (0..bytes.div_ceil(4) as usize).map(|position| {
            let (name, low) = (self.names.local("packed"), &words[position]);
            let high = words.get(position + 1).map_or(String::new(), |high| format!(" | ({high} << 1 << ~{shift})"));
            self.line(format_args!("uint {name} = ({low} >> {shift}){high};"));
            name
        });
        packed.collect()
    }
}
