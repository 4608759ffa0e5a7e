//! Reading bootable kernel images.

// Offsets into the setup header, from the kernel's Documentation/arch/x86/boot.rst.
const SETUP_SECTORS: usize = 0x1f1;
const MAGIC: usize = 0x202;
const KERNEL_VERSION: usize = 0x20e;
const PAYLOAD_OFFSET: usize = 0x248;
const PAYLOAD_LENGTH: usize = 0x24c;
const SECTOR: usize = 512;

fn field<const N: usize>(image: &[u8], offset: usize) -> Option<[u8; N]> {
    image.get(offset..)?.first_chunk().copied()
}

pub fn bzimage_release(image: &[u8]) -> Option<String> {
    field(image, MAGIC).filter(|magic| magic == b"HdrS")?;
    let start = usize::from(u16::from_le_bytes(field(image, KERNEL_VERSION)?)) + SECTOR;
    let word = image.get(start..)?.split(|b| b" \0".contains(b)).next()?;
    String::from_utf8(word.to_vec()).ok()
}

pub fn bzimage_payload(image: &[u8]) -> Option<&[u8]> {
    let setup = (usize::from(*image.get(SETUP_SECTORS)?) + 1) * SECTOR;
    let offset = u32::from_le_bytes(field(image, PAYLOAD_OFFSET)?) as usize;
    let length = u32::from_le_bytes(field(image, PAYLOAD_LENGTH)?) as usize;
    // The kernel appends the unpacked size, which decompressors take for garbage.
    image.get(setup + offset..)?.get(..length.checked_sub(4)?)
}

/// Where an arm64 Image has its magic number, from Documentation/arch/arm64/booting.rst.
const ARM64_MAGIC: usize = 0x38;
/// BTF's magic number, version, flags and header length, and the offset of its types.
const BTF_START: &[u8] = b"\x9f\xeb\x01\0\x18\0\0\0\0\0\0\0";
const BTF_HEADER: usize = 0x18;

/// What follows each occurrence of `start`, with it.
fn starting<'a>(image: &'a [u8], start: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    (0..image.len())
        .filter(move |&at| image[at] == start[0] && image[at..].starts_with(start))
        .map(move |at| &image[at..])
}

pub fn arm64_release(image: &[u8]) -> Option<String> {
    field(image, ARM64_MAGIC).filter(|magic| magic == b"ARM\x64")?;
    let word = starting(image, b"Linux version ")
        .filter_map(|banner| banner.split(|&b| b == b' ').nth(2))
        .find(|word| word.first().is_some_and(u8::is_ascii_digit))?;
    String::from_utf8(word.to_vec()).ok()
}

/// An arm64 Image is no ELF file, but pahole takes its bare BTF for one.
pub fn arm64_btf(image: &[u8]) -> Option<&[u8]> {
    let whole = starting(image, BTF_START).filter_map(|btf| {
        let number = |offset| Some(u32::from_le_bytes(field(btf, offset)?) as usize);
        let (types_length, strings, strings_length) = (number(12)?, number(16)?, number(20)?);
        btf.get(..BTF_HEADER + strings + strings_length)
            .filter(|_| strings == types_length)
    });
    whole.max_by_key(|btf| btf.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn btf(types: u32, strings_at: u32, strings: u32) -> Vec<u8> {
        let lengths = [types, strings_at, strings].map(u32::to_le_bytes).concat();
        [BTF_START, &lengths, &vec![7; (types + strings) as usize]].concat()
    }

    #[test]
    fn the_kernels_btf_is_the_largest_whole_one() {
        let kernel = btf(40, 40, 9);
        let (small, malformed, cut) = (btf(4, 4, 1), btf(80, 0, 90), btf(400, 400, 9));
        let image = [&small, &malformed, &kernel, &cut[..100]].concat();
        assert_eq!(arm64_btf(&image), Some(&kernel[..]));
        assert_eq!(arm64_btf(&cut[..14]), None);
    }

    #[test]
    fn only_an_arm64_image_has_an_arm64_release() {
        let text = b"ARM\x64Linux version %s (%s)\0Linux version 6.1.0-9-arm64 (someone)";
        let image = [&[0; ARM64_MAGIC][..], text].concat();
        assert_eq!(arm64_release(&image).as_deref(), Some("6.1.0-9-arm64"));
        assert_eq!(arm64_release(&image[1..]), None);
    }
}
