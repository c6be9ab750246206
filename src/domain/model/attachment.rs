//! Images that are attached to an issue's trusted text.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The URL in the text.
    pub url: String,
    #[serde(flatten)]
    pub content: AttachmentContent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentContent {
    /// Part of the order, because the job's machine may have no token, and a signed URL expires after five minutes.
    Image {
        format: ImageFormat,
        base64: String,
    },
    Omitted {
        reason: String,
    },
}

/// The formats that the agents' file tools can display.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageFormat {
    Png,
    Jpeg,
    Gif,
    Webp,
}

impl ImageFormat {
    /// Detects the format from the file signature.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            _ => None,
        }
    }
}

impl Attachment {
    /// Returns the name of the image's file in `LOOP_ATTACHMENTS`. `index` is its index in the order.
    pub fn get_file_name(&self, index: usize) -> Option<String> {
        let AttachmentContent::Image { format, .. } = self.content else { return None };
        Some(format!("image-{}.{}", index + 1, format!("{format:?}").to_lowercase()))
    }
}
