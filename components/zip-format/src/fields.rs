//! Little-endian fields of a record.

/// Reads fields in order. Past the end every field is `None`.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn signature(&mut self, wanted: &[u8; 4]) -> Option<()> {
        (self.array()? == *wanted).then_some(())
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The blocks of an id and a length that make up extra fields. A cut one ends the list,
    /// because some tools pad with bytes that mean nothing.
    pub fn blocks(mut self) -> impl Iterator<Item = (u16, Fields<'a>)> {
        std::iter::from_fn(move || {
            let (id, length) = (self.u16()?, self.u16()?);
            Some((id, Fields(self.bytes(length.into())?)))
        })
    }
}
