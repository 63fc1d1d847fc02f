//! PKWARE's traditional encryption (ZipCrypto) and WinZip's AES.

use std::io::{self, BufRead, Read, Take};

use ctr::Ctr128LE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use howdah_sdk::{Error, ErrorKind, Result};
use sha1::Sha1;
use zip_format::entry::Layout;
use zip_format::{ENCRYPTED, HAS_DESCRIPTOR, STRONGLY_ENCRYPTED, corrupt};

const AES_CODE_LENGTH: usize = 10;

/// An entry's compressed data, in the clear.
pub struct Decrypted<R> {
    input: Take<R>,
    cipher: Option<Cipher>,
    clear: Vec<u8>,
    consumed: usize,
}

enum Cipher {
    ZipCrypto(ZipCrypto),
    Aes(Box<dyn StreamCipher>, Box<Hmac<Sha1>>),
}

impl<R: BufRead> Decrypted<R> {
    pub fn new(mut input: Take<R>, layout: &Layout, password: Option<&str>) -> Result<Self> {
        let cipher = match (password.filter(|password| !password.is_empty()), layout.aes) {
            _ if layout.flags & ENCRYPTED == 0 => None,
            _ if layout.flags & STRONGLY_ENCRYPTED != 0 => {
                let resolution = "Make the archive again with AES.";
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "it uses PKWARE's strong encryption",
                    resolution,
                ));
            }
            (None, _) => return Err(refused("it is encrypted, and no password was given")),
            (Some(password), Some(aes)) => Some(start_aes(&mut input, password, aes.strength)?),
            (Some(password), None) => Some(ZipCrypto::start(&mut input, password, layout)?),
        };
        Ok(Self { input, cipher, clear: Vec::new(), consumed: 0 })
    }

    /// Checks an AES entry's authentication code, which covers all of its data.
    pub fn authenticate(&mut self) -> Result<()> {
        if matches!(self.cipher, Some(Cipher::Aes(..))) {
            io::copy(self, &mut io::sink())?;
        }
        let Some(Cipher::Aes(_, mac)) = self.cipher.take() else { return Ok(()) };
        let mut code = [0; AES_CODE_LENGTH];
        self.input.get_mut().read_exact(&mut code)?;
        mac.verify_truncated_left(&code).map_err(|_| corrupt("its authentication code is wrong"))
    }
}

impl<R: BufRead> BufRead for Decrypted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let Some(cipher) = &mut self.cipher else { return self.input.fill_buf() };
        if self.consumed == self.clear.len() {
            self.input.fill_buf()?.clone_into(&mut self.clear);
            self.input.consume(self.clear.len());
            self.consumed = 0;
            match cipher {
                Cipher::ZipCrypto(keys) => keys.decrypt(&mut self.clear),
                Cipher::Aes(stream, mac) => {
                    mac.update(&self.clear);
                    stream.apply_keystream(&mut self.clear);
                }
            }
        }
        Ok(&self.clear[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        match self.cipher {
            Some(_) => self.consumed += amount,
            None => self.input.consume(amount),
        }
    }
}

impl<R: BufRead> Read for Decrypted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

fn refused(cause: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, cause, "Give the archive's password.")
}

/// One wrong ZipCrypto password in 256 passes the check and then looks like damage.
pub fn with_password_doubt(mut error: Error, layout: &Layout) -> Error {
    if layout.flags & ENCRYPTED != 0 {
        error.message += ", or the password is wrong";
    }
    error
}

fn start_aes(input: &mut Take<impl Read>, password: &str, strength: u8) -> Result<Cipher> {
    if !(1..=3).contains(&strength) {
        return Err(corrupt(format!("there is no AES strength {strength}")));
    }
    let key_length = 8 + 8 * usize::from(strength);
    let mut header = vec![0; key_length / 2 + 2];
    input.read_exact(&mut header)?;
    let (salt, check) = header.split_at(key_length / 2);
    input.set_limit(
        input
            .limit()
            .checked_sub(AES_CODE_LENGTH as u64)
            .ok_or_else(|| corrupt("it is cut short"))?,
    );

    let mut derived = vec![0; 2 * key_length + 2];
    pbkdf2::pbkdf2_hmac::<Sha1>(password.as_bytes(), salt, 1000, &mut derived);
    if derived[2 * key_length..] != *check {
        return Err(refused("the password is wrong"));
    }
    let (key, counter) = (&derived[..key_length], &1u128.to_le_bytes());
    let stream: Box<dyn StreamCipher> = match strength {
        1 => Box::new(Ctr128LE::<aes::Aes128>::new_from_slices(key, counter).map_err(Error::bug)?),
        2 => Box::new(Ctr128LE::<aes::Aes192>::new_from_slices(key, counter).map_err(Error::bug)?),
        _ => Box::new(Ctr128LE::<aes::Aes256>::new_from_slices(key, counter).map_err(Error::bug)?),
    };
    let mac = Hmac::new_from_slice(&derived[key_length..2 * key_length]).map_err(Error::bug)?;
    Ok(Cipher::Aes(stream, Box::new(mac)))
}

/// The three keys of section 6.1 of the APPNOTE.
struct ZipCrypto([u32; 3]);

const CRC_TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let value = if index % 8 == 0 { index as u32 / 8 } else { table[index / 8] };
        table[index / 8] = (value >> 1) ^ (0xEDB8_8320 * (value & 1));
        index += 1;
    }
    table
};

impl ZipCrypto {
    fn start(input: &mut impl Read, password: &str, layout: &Layout) -> Result<Cipher> {
        let mut keys = Self([0x1234_5678, 0x2345_6789, 0x3456_7890]);
        password.bytes().for_each(|byte| keys.absorb(byte));
        let mut header = [0; 12];
        input.read_exact(&mut header)?;
        keys.decrypt(&mut header);
        // A tool that streams does not know the CRC yet, and uses the time.
        let is_time =
            layout.flags & HAS_DESCRIPTOR != 0 && header[11] == (layout.dos_time >> 8) as u8;
        if is_time || header[11] == (layout.crc32 >> 24) as u8 {
            return Ok(Cipher::ZipCrypto(keys));
        }
        Err(refused("the password is wrong"))
    }

    fn absorb(&mut self, byte: u8) {
        let crc_step = |key: u32, byte: u8| CRC_TABLE[usize::from(key as u8 ^ byte)] ^ (key >> 8);
        let [a, b, c] = &mut self.0;
        *a = crc_step(*a, byte);
        *b = b.wrapping_add(*a & 0xFF).wrapping_mul(134_775_813).wrapping_add(1);
        *c = crc_step(*c, (*b >> 24) as u8);
    }

    fn decrypt(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            let key = self.0[2] as u16 | 2;
            *byte ^= (key.wrapping_mul(key ^ 1) >> 8) as u8;
            self.absorb(*byte);
        }
    }
}
