//! An agent that reads a repository through GitHub's REST API. It can only send GET requests.
//!
//! `cargo run -p dspy-examples --example github_assistant -- "Which issues are open in owner/repo?"`
//!
//! `GITHUB_TOKEN` is optional, except for traffic. `GITHUB_API_URL` names another server.

use std::time::Duration;

use dspy::prelude::*;
use dspy::reqwest::{Client, Url};
use dspy::serde_json::{self, Value};
use dspy_examples::{agent_lm, argument_or, print_steps};

/// Answer the question about GitHub from what the tools return.
#[signature]
struct Ask {
    #[input]
    question: String,
    #[output]
    answer: String,
}

/// A repository, as owner/name.
#[signature]
struct Repo(#[field(pattern = "^[A-Za-z0-9-]+/[A-Za-z0-9._-]+$")] String);

#[signature]
enum State {
    Open,
    Closed,
    All,
}

struct GitHub {
    client: Client,
    api: Url,
    token: Option<String>,
}

#[toolset(name = "github")]
impl GitHub {
    /// List a repository's newest issues, 30 at most.
    #[tool]
    async fn list_issues(
        &self,
        repo: Repo,
        #[field(default = State::Open)] state: State,
    ) -> Result<Vec<Value>> {
        // GitHub lists pull requests among the issues.
        let issues = self.list(&repo, "issues", state).await?;
        Ok(issues
            .iter()
            .filter(|issue| issue.get("pull_request").is_none())
            .map(headline)
            .collect())
    }

    /// List a repository's newest pull requests, 30 at most.
    #[tool]
    async fn list_prs(
        &self,
        repo: Repo,
        #[field(default = State::Open)] state: State,
    ) -> Result<Vec<Value>> {
        Ok(self.list(&repo, "pulls", state).await?.iter().map(headline).collect())
    }

    /// Read an issue.
    #[tool]
    async fn get_issue(&self, repo: Repo, number: u32) -> Result<Value> {
        self.read(&repo, "issues", number).await
    }

    /// Read a pull request.
    #[tool]
    async fn get_pr(&self, repo: Repo, number: u32) -> Result<Value> {
        self.read(&repo, "pulls", number).await
    }

    /// Count a repository's views in the last 14 days.
    #[tool]
    async fn traffic_views(&self, repo: Repo) -> Result<Value> {
        self.api_request(&format!("repos/{}/traffic/views", repo.0)).await
    }

    /// Count a repository's clones in the last 14 days.
    #[tool]
    async fn traffic_clones(&self, repo: Repo) -> Result<Value> {
        self.api_request(&format!("repos/{}/traffic/clones", repo.0)).await
    }

    /// GET any other path of the REST API.
    #[tool]
    async fn api_request(&self, path: &str) -> Result<Value> {
        // The model's text sets only the path and query, so the token never goes to another host.
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.api.clone();
        url.path_segments_mut()
            .map_err(|()| Error::new(ErrorKind::Config, "GITHUB_API_URL must be an HTTP address"))?
            .pop_if_empty()
            .extend(path.split('/').filter(|segment| !segment.is_empty()));
        url.set_query(Some(query).filter(|query| !query.is_empty()));

        let mut request = self.client.get(url).header("accept", "application/vnd.github+json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(Error::other)?;
        let status = response.status();
        let body = response.text().await.map_err(Error::other)?;
        match status.as_u16() {
            200..300 => serde_json::from_str(&body).map_err(Error::other),
            401 => Err(Error::new(ErrorKind::Auth, "GitHub needs a valid GITHUB_TOKEN for this")),
            _ => Err(Error::other(format!("GitHub answered {status}: {body}"))),
        }
    }

    fn new(api: &str, token: Option<String>) -> Result<Self> {
        let client = Client::builder().user_agent("dspy-example").timeout(Duration::from_secs(20));
        let client = client.build().map_err(Error::other)?;
        let api = api.parse().map_err(Error::other)?;
        Ok(Self { client, api, token })
    }

    async fn list(&self, repo: &Repo, kind: &str, state: State) -> Result<Vec<Value>> {
        let state = format!("{state:?}").to_lowercase();
        let items = self.api_request(&format!("repos/{}/{kind}?state={state}", repo.0)).await?;
        serde_json::from_value(items).map_err(Error::other)
    }

    async fn read(&self, repo: &Repo, kind: &str, number: u32) -> Result<Value> {
        let item = self.api_request(&format!("repos/{}/{kind}/{number}", repo.0)).await?;
        let mut shown = headline(&item);
        shown["body"] = item["body"].clone();
        Ok(shown)
    }
}

/// A whole issue has some fifty fields, which would cost tokens in every later turn.
fn headline(item: &Value) -> Value {
    ["number", "title", "state"].into_iter().map(|key| (key, item[key].clone())).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let api = std::env::var("GITHUB_API_URL").unwrap_or("https://api.github.com".into());
    let github =
        GitHub::new(&api, std::env::var("GITHUB_TOKEN").ok().filter(|token| !token.is_empty()))?;
    let agent = ReAct::<Ask>::new(github)?.max_iters(3).max_tokens(1000);

    let question = argument_or("Which issues are open in stanfordnlp/dspy?");
    let out = agent.call(&Context::new(agent_lm()?), AskInput::new(question)).await;
    print_steps(&out);
    println!("answer: {}", out?.answer);
    Ok(())
}

#[cfg(test)]
mod tests {
    use dspy::serde_json::json;
    use dspy::testing::Scripted;
    use dspy_tests::{MockServer, Response};

    use super::*;

    async fn ask(server: &MockServer, calls: Value) -> Result<Prediction<AskOutput>> {
        let model =
            Scripted::replies([json!({"calls": calls}).to_string(), r#"{"answer": "ok"}"#.into()]);
        let agent = ReAct::<Ask>::new(GitHub::new(&server.base_url(), Some("token".into()))?)?;
        agent.call(&model.context(), AskInput::new("What is open?")).await
    }

    #[tokio::test]
    async fn issues_are_listed_in_brief_and_without_pull_requests() {
        let server = MockServer::start([Response::json(json!([
            {"number": 7, "title": "Crash", "state": "open", "user": {"id": 1}},
            {"number": 8, "title": "Fix", "state": "open", "pull_request": {}},
        ]))])
        .await;
        let out =
            ask(&server, json!([{"_type": "github_list_issues", "repo": "a/b"}])).await.unwrap();
        assert_eq!(
            out.trajectory()[0].observation,
            r#"[{"number":7,"title":"Crash","state":"open"}]"#
        );
        let request = &server.requests()[0];
        assert_eq!(request.path, "/v1/repos/a/b/issues?state=open");
        assert_eq!(request.headers["authorization"], "Bearer token");
    }

    #[tokio::test]
    async fn a_models_text_stays_in_the_path() {
        let server = MockServer::start([Response::error(404, "Not Found")]).await;
        let calls = json!([
            {"_type": "github_api_request", "path": "//../user#x?page=2"},
            {"_type": "github_get_pr", "repo": "a/b/../c", "number": 1},
        ]);
        let out = ask(&server, calls).await.unwrap();
        assert!(out.trajectory()[0].observation.starts_with("GitHub answered 404"));
        assert!(out.trajectory()[1].observation.starts_with("the arguments do not fit: repo"));
        let paths: Vec<_> = server.requests().into_iter().map(|request| request.path).collect();
        assert_eq!(paths, ["/v1/user%23x?page=2"]);
    }

    #[tokio::test]
    async fn a_bad_token_ends_the_run() {
        let server = MockServer::start([Response::error(401, "Bad credentials")]).await;
        let calls = json!([{"_type": "github_traffic_views", "repo": "a/b"}]);
        assert_eq!(ask(&server, calls).await.unwrap_err().kind(), ErrorKind::Auth);
    }
}
