//! Java's own key store format.

/// The trusted certificates of a version 2 key store. Its keys, and their chains, are passed over.
pub(super) fn trusted_certificates(mut rest: &[u8]) -> Option<Vec<&[u8]>> {
    const KEY: usize = 1;
    fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
        Some(
            rest.split_off(..width)?
                .iter()
                .fold(0, |number, byte| number << 8 | usize::from(*byte)),
        )
    }
    fn sized<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
        let length = number(rest, width)?;
        rest.split_off(..length)
    }
    fn certificate<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        sized(rest, 2).and_then(|_kind| sized(rest, 4))
    }
    let (rest, mut trusted) = (&mut rest, Vec::new());
    let _magic_and_version = rest.split_off(..8)?;
    for _ in 0..number(rest, 4)? {
        let (tag, _alias, _date) = (number(rest, 4)?, sized(rest, 2)?, rest.split_off(..8)?);
        if tag == KEY {
            sized(rest, 4)?;
            (0..number(rest, 4)?).try_for_each(|_| certificate(rest).map(drop))?;
        } else {
            trusted.push(certificate(rest)?);
        }
    }
    Some(trusted)
}
