//! Downloads the images in the trusted text of a job's order. A failed download does not stop the job.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use tracing::warn;
use url::Url;

use crate::{
    domain::{
        model::{
            attachment::{Attachment, AttachmentContent, ImageFormat},
            job::JobOrder,
        },
        text::markdown,
    },
    github::{self, AttachmentPolicy, GitHub},
    os::log_error::LogError,
};

const MAX_DOWNLOADS: usize = 10;
/// Images beyond `MAX_DOWNLOADS` are listed as omitted, up to this total.
const MAX_LISTED_IMAGES: usize = 30;
const MAX_URL_BYTES: usize = 2048;
/// In Base64, an order with this many bytes of images stays below `files::MAX_FILE_BYTES`.
const MAX_TOTAL_BYTES: usize = 10 << 20;
/// An attachment's id is a UUID.
const ID_LENGTH: usize = 36;

pub(super) fn download_attachments(github: &GitHub, order: &JobOrder, repository_url: &str) -> Vec<Attachment> {
    let Ok(policy) = Url::parse(repository_url).map(|url| AttachmentPolicy::new(&url)) else { return Vec::new() };
    let urls = list_attachment_urls(order, &policy);
    if urls.is_empty() {
        return Vec::new();
    }
    let parent = order.plan_context.parent.as_ref().map(|parent| (parent.number, None));
    let rendered_urls = [(order.issue, order.pr)]
        .into_iter()
        .chain(parent)
        .filter_map(|(issue, pr)| github.fetch_rendered_image_urls(issue, pr).or_log("fetch signed image URLs"));
    let rendered_urls: Vec<_> = rendered_urls.flatten().filter_map(|url| policy.parse_url(&url)).collect();
    let (mut remaining_bytes, mut is_unreachable) = (MAX_TOTAL_BYTES, false);
    let mut download_image = |index: usize, url: &Url| -> Result<AttachmentContent> {
        anyhow::ensure!(index < MAX_DOWNLOADS, "a job gets at most {MAX_DOWNLOADS} images");
        // Each further timeout would delay the job.
        anyhow::ensure!(!is_unreachable, "an earlier download got no response");
        let url = find_signed_url(url, &rendered_urls).unwrap_or(url);
        let bytes = github.download_attachment(&policy, url, remaining_bytes).inspect_err(|error| {
            is_unreachable = matches!(error.downcast_ref(), Some(github::Error::Transport(_)));
        })?;
        let format = ImageFormat::detect(&bytes).context("it is not a PNG, JPEG, GIF or WebP image")?;
        remaining_bytes -= bytes.len();
        Ok(AttachmentContent::Image { format, base64: BASE64_STANDARD.encode(bytes) })
    };
    let to_attachment = |(index, url): (usize, Url)| {
        let content = download_image(index, &url).unwrap_or_else(|error| {
            warn!("#{}: image {} is omitted: {error}", order.issue, index + 1);
            AttachmentContent::Omitted { reason: error.to_string() }
        });
        Attachment { url: url.into(), content }
    };
    urls.into_iter().enumerate().map(to_attachment).collect()
}

/// Returns the distinct URLs by priority: those of the requests, of the issue's body, of the newest comments, and of
/// the parent issue's body.
fn list_attachment_urls(order: &JobOrder, policy: &AttachmentPolicy) -> Vec<Url> {
    let requests = order.feedback.iter().map(|comment| &comment.text);
    let comments = order.discussion.iter().rev().map(|comment| &comment.text);
    let parent_body = order.plan_context.parent.as_ref().map(|parent| &parent.body);
    let image_urls = requests
        .chain([&order.body])
        .chain(comments)
        .chain(parent_body)
        .flat_map(|text| markdown::list_image_urls(text));
    let mut urls = Vec::new();
    for url in image_urls.filter(|url| url.len() <= MAX_URL_BYTES).filter_map(|url| policy.parse_url(&url)) {
        if urls.len() < MAX_LISTED_IMAGES && !urls.contains(&url) {
            urls.push(url);
        }
    }
    urls
}

/// The file name of a signed URL ends with the attachment's id. GitHub assigns it, so an untrusted comment in
/// `rendered_urls` cannot substitute another image.
fn find_signed_url<'a>(url: &Url, rendered_urls: &'a [Url]) -> Option<&'a Url> {
    let get_file_stem = |url: &Url| Some(url.path_segments()?.next_back()?.split('.').next()?.to_owned());
    let id = get_file_stem(url).filter(|id| id.len() == ID_LENGTH)?;
    rendered_urls.iter().find(|rendered_url| {
        rendered_url.query().is_some() && get_file_stem(rendered_url).is_some_and(|stem| stem.ends_with(&id))
    })
}
