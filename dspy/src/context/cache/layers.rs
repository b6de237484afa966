use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Claim, DynStore};
use crate::context::Context;

/// Reads from the first store that has a key, and keeps the first one complete.
pub(super) struct Layers(pub Box<dyn DynStore>, pub Arc<dyn DynStore>);

impl Layers {
    async fn front_or(&self, key: &str, back: impl Future<Output = Claim>) -> Claim {
        if let Some(entry) = self.0.read(key).await {
            return Claim::Entry(Some(entry));
        }
        let claim = back.await;
        if let Claim::Entry(Some(entry)) = &claim {
            self.0.write(key, Some(entry.clone())).await;
        }
        claim
    }
}

impl DynStore for Layers {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<Vec<u8>>> {
        Box::pin(async {
            match self.front_or(key, async { Claim::Entry(self.1.read(key).await) }).await {
                Claim::Entry(entry) => entry,
                Claim::Lease(_) => None,
            }
        })
    }

    fn write<'a>(&'a self, key: &'a str, entry: Option<Vec<u8>>) -> BoxFuture<'a, ()> {
        Box::pin(async {
            self.0.write(key, entry.clone()).await;
            self.1.write(key, entry).await;
        })
    }

    fn claim<'a>(&'a self, key: &'a str, patience: Duration) -> BoxFuture<'a, Claim> {
        Box::pin(self.front_or(key, self.1.claim(key, patience)))
    }

    fn report_to(&self, cx: &Context) {
        self.1.report_to(cx);
    }
}
