//! Hadoop's XML configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Error, Location, OrMissing, Result};

const FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
/// Hadoop's own limit on `${...}` substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;
/// No substitution makes a value longer than this.
const MAX_VALUE_BYTES: usize = 16 << 10;
/// For one file with all that it includes.
const MAX_FILES: usize = 100;

/// The properties of `core-site.xml` and `hdfs-site.xml`, with includes read and `${key}` expanded.
#[derive(Clone, Default)]
pub struct HadoopConfig {
    properties: BTreeMap<String, String>,
}

impl HadoopConfig {
    /// The folder that `HADOOP_CONF_DIR` or `HADOOP_HOME` points to.
    pub fn folder_from_environment() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let under_home = || Some(Path::new(&variable("HADOOP_HOME")?).join("etc/hadoop"));
        variable("HADOOP_CONF_DIR").map(PathBuf::from).or_else(under_home)
    }

    /// Reads the files in `folder`. Either may be missing.
    pub fn load(folder: &Path) -> Result<Self> {
        let mut config = Self::default();
        for file in FILES {
            config.read(&folder.join(file), &mut 0).or_missing()?;
        }
        Ok(config.expanded())
    }

    /// Reads one file, such as `ssl-client.xml`.
    pub fn load_file(file: &Path) -> Result<Self> {
        let mut config = Self::default();
        config.read(file, &mut 0).map(|()| config.expanded())
    }

    fn expanded(&self) -> Self {
        Self {
            properties: self
                .properties
                .iter()
                .map(|(key, value)| (key.clone(), self.expand(value)))
                .collect(),
        }
    }

    /// The value of one property.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// The cluster that `hdfs:///` means.
    pub fn default_file_system(&self) -> Option<Location> {
        Location::parse(self.get("fs.defaultFS").or_else(|| self.get("fs.default.name"))?).ok()
    }

    /// Whether the cluster wants Kerberos.
    pub fn is_secure(&self) -> bool {
        self.get("hadoop.security.authentication")
            .is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
    }

    /// Whether the client's own setting turns the trash on. The server's can too.
    pub(crate) fn asks_for_trash(&self) -> bool {
        self.get("fs.trash.interval")
            .is_some_and(|minutes| minutes.parse().is_ok_and(|minutes: f64| minutes > 0.0))
    }

    /// For each NameNode of a name service, the value of `dfs.namenode.KEY`. Empty for any other host.
    pub fn name_nodes(&self, service: &str, key: &str) -> Vec<String> {
        let names = self
            .get(&format!("dfs.ha.namenodes.{service}"))
            .into_iter()
            .flat_map(|names| names.split(','));
        let keys = names
            .map(|name| format!("dfs.namenode.{key}.{service}.{}", name.trim()))
            .chain([format!("dfs.namenode.{key}.{service}")]);
        keys.filter_map(|key| self.get(&key)).map(Into::into).collect()
    }

    /// The properties whose keys start with `prefix`, less that.
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.properties
            .iter()
            .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// As `022` or as `u=rwx,g=rx,o=`.
    pub(crate) fn umask(&self) -> Result<u16> {
        let text = self.get("fs.permissions.umask-mode").unwrap_or("022");
        let allowed = |class: char, shift: u16| {
            let clauses = text.split(',').filter_map(|clause| clause.trim().split_once('='));
            let (_, rights) = clauses.rev().find(|(who, _)| who.contains([class, 'a']))?;
            Some(
                "xwr"
                    .chars()
                    .zip(shift..)
                    .filter(|(right, _)| rights.contains(*right))
                    .map(|(_, bit)| 1 << bit)
                    .sum::<u16>(),
            )
        };
        let symbolic = || Some(0o777 & !(allowed('u', 6)? | allowed('g', 3)? | allowed('o', 0)?));
        u16::from_str_radix(text, 8)
            .ok()
            .or_else(symbolic)
            .ok_or_else(|| Error::invalid(format!("fs.permissions.umask-mode cannot be `{text}`")))
    }

    #[cfg(feature = "hdfs")]
    pub(crate) fn into_properties(self) -> BTreeMap<String, String> {
        self.properties
    }

    fn read(&mut self, file: &Path, files_read: &mut usize) -> Result<()> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("{} is not a Hadoop configuration: {cause}", file.display()))
        };
        *files_read += 1;
        if *files_read > MAX_FILES {
            return Err(invalid(&format_args!("it includes itself, or over {MAX_FILES} files")));
        }
        let text = std::fs::read_to_string(file).map_err(|e| Error::io(&e, file.display()))?;
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document =
            roxmltree::Document::parse_with_options(&text, options).map_err(|e| invalid(&e))?;
        for node in document.descendants() {
            let child = |name| node.children().find(|child| child.tag_name().name() == name);
            let text = |name| child(name)?.text().map(|text| text.trim().to_owned());
            match (node.tag_name().name(), node.attribute("href")) {
                ("property", _) => self.properties.extend(text("name").zip(text("value"))),
                ("include", Some(href)) => {
                    let included = file.with_file_name("").join(href.trim_start_matches("file://"));
                    let found = self.read(&included, files_read).or_missing()?;
                    if found.is_none() && child("fallback").is_none() {
                        return Err(invalid(&format_args!("its include {href} does not exist")));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Like Hadoop, stops at the first variable that has no value.
    fn expand(&self, value: &str) -> String {
        let mut value = value.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let substituted = value.split_once("${").and_then(|(before, rest)| {
                let (key, after) = rest.split_once('}')?;
                let inner =
                    self.get(key).filter(|inner| value.len() + inner.len() <= MAX_VALUE_BYTES);
                Some([before, inner?, after].concat())
            });
            match substituted {
                Some(next) => value = next,
                None => break,
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_includes_and_variables() {
        let folder = tempfile::tempdir().unwrap();
        let core = "\u{feff}<?xml version='1.0'?>
            <configuration xmlns:xi='http://www.w3.org/2001/XInclude'>
              <xi:include href='more.xml'/>
              <property><name> fs.defaultFS </name><value>
                hdfs://${nn}:9000
              </value></property>
            </configuration>";
        let more =
            "<configuration><property><name>nn</name><value>a</value></property></configuration>";
        std::fs::write(folder.path().join("core-site.xml"), core).unwrap();
        let missing = HadoopConfig::load(folder.path()).err().unwrap();
        assert!(missing.message.contains("more.xml does not exist"), "{missing}");

        std::fs::write(folder.path().join("more.xml"), more).unwrap();
        let config = HadoopConfig::load(folder.path()).unwrap();
        assert_eq!(config.default_file_system().unwrap().to_string(), "hdfs://a:9000/");
    }
}
