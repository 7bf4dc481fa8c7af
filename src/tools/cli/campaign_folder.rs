//! The folder of a campaign, which several runs may use at once.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use fs4::fs_std::FileExt;
use sylvite_ir::Error;

use super::failure::Failure;
use super::input::read_source;
use super::output::{self, Outputs};
use crate::tools::fuzz::ledger::Ledger;

/// Takes up a shard's work, or starts it. No other run can do so until the returned file is closed.
///
/// Fails if the folder has a campaign with other settings, or one whose shards overlap this one.
pub fn claim(folder: &Path, new: Ledger, spared: &[PathBuf]) -> Result<(Ledger, File), Failure> {
    output::make_folder(folder)?;
    let unlockable = |error| Failure::new(format!("cannot lock {}: {error}", folder.display()));
    let open = |name: String| File::options().create(true).append(true).open(folder.join(name)).map_err(unlockable);
    // Runs that start together take turns, so that each sees the ledgers of those before it.
    let turn = open(".lock".into())?;
    turn.lock_exclusive().map_err(unlockable)?;
    let shard = open(format!(".{}.lock", new.file_name()))?;
    if !shard.try_lock_exclusive().map_err(unlockable)? {
        let error = Error::new(format!("another run is at work on {}", folder.join(new.file_name()).display()));
        return Err(error.with_help("give this one another --shard, --seed or --out").into());
    }
    let mut saved = None;
    for other in ledgers_in(folder)? {
        check_beside(&new, &other, folder)?;
        saved = saved.or((other.file_name() == new.file_name()).then_some(other));
    }
    let ledger = match saved {
        Some(saved) => saved.resumed_with(new.settings),
        None => new,
    };
    save(folder, &ledger, spared)?;
    Ok((ledger, shard))
}

fn check_beside(new: &Ledger, other: &Ledger, folder: &Path) -> Result<(), Error> {
    let difference =
        new.settings.as_ref().zip(other.settings.as_ref()).and_then(|(ours, theirs)| ours.difference(theirs));
    if let Some(difference) = difference.filter(|_| new.oracle == other.oracle) {
        let error = Error::new(format!("the campaign in {} was started with {difference}", folder.display()));
        return Err(error.with_help("give the same flags to resume it, or another --out"));
    }
    if new.is_of_one_campaign_with(other) && new.shard != other.shard && new.shard.first_case_in(other.shard).is_some()
    {
        let [ours, theirs] = [new.shard, other.shard].map(String::from);
        let error = Error::new(format!("shard {ours} overlaps shard {theirs}, which is in {}", folder.display()));
        return Err(error.with_help("divide one campaign in one way, or give another --seed"));
    }
    Ok(())
}

pub fn save(folder: &Path, ledger: &Ledger, spared: &[PathBuf]) -> Result<(), Failure> {
    let mut outputs = Outputs::sparing(spared);
    outputs.add(folder.join(ledger.file_name()), serde_json::to_string_pretty(ledger)? + "\n");
    outputs.write()
}

/// Writes a case without replacing another run's, and gives the name that it got.
pub fn add_case(folder: &Path, stem: &str, text: impl Fn(&str) -> String) -> Result<String, Failure> {
    output::make_folder(folder)?;
    let mut copy = 1;
    loop {
        let name = if copy == 1 { format!("{stem}.syl") } else { format!("{stem}-{copy}.syl") };
        let (path, text) = (folder.join(&name), text(&name));
        if output::write_new(&path, &text)? || fs::read_to_string(&path).is_ok_and(|saved| saved == text) {
            return Ok(name);
        }
        copy += 1;
    }
}

fn ledgers_in(folder: &Path) -> Result<Vec<Ledger>, Failure> {
    let entries =
        fs::read_dir(folder).map_err(|error| Failure::new(format!("cannot read {}: {error}", folder.display())))?;
    let mut ledgers = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains("-shard-") && name.ends_with(".json") && !name.starts_with('.') {
            let source = read_source(&entry.path())?;
            ledgers.push(Ledger::parse(&source.text).map_err(|error| source.error(error))?);
        }
    }
    ledgers.sort_by_key(Ledger::file_name);
    Ok(ledgers)
}

/// Every ledger in these folders. Of two that have a case in common, the one that got further counts, and the other
/// adds only its reduced cases.
pub fn read_all(folders: &[PathBuf]) -> Result<Vec<(&Path, Ledger)>, Failure> {
    let mut all = Vec::new();
    for folder in folders {
        let ledgers = ledgers_in(folder)?;
        if ledgers.is_empty() {
            return Err(Failure::new(format!("there is no campaign in {}", folder.display())));
        }
        all.extend(ledgers.into_iter().map(|ledger| (folder.as_path(), ledger)));
    }
    all.sort_by_key(|(_, ledger)| (Reverse(ledger.done), ledger.file_name()));
    let mut counted: Vec<(&Path, Ledger)> = Vec::new();
    for (folder, mut ledger) in all {
        if let Some((_, further)) = counted.iter().find(|(_, other)| other.has_a_case_of(&ledger)) {
            if further.shard != ledger.shard {
                let message = format!("{} and {} have cases in common", further.file_name(), ledger.file_name());
                Failure::warning(&Error::new(message).with_help("the second is left out of the counts")).show();
            }
            ledger.keep_only_what_is_not_in(further);
        }
        counted.push((folder, ledger));
    }
    counted.sort_by_key(|(_, ledger)| ledger.file_name());
    Ok(counted)
}
