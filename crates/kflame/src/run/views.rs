//! The live views of a run: the terminal, and the web server.

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use kflame_profile::Profile;
use kflame_views::source::Sources;
use kflame_views::terminal::{self, Terminal};
use kflame_views::web::{self, Server, Token};

use super::Lifetime;
use crate::args::OutputArgs;
use crate::{console, output};

pub struct Views {
    wants_terminal: bool,
    terminal: Option<Terminal>,
    /// The run over time, if it is served or saved as a page.
    history: Option<web::Run>,
    server: Option<Server>,
    sources: Sources,
}

/// Whether nothing else was asked for, and there is a terminal to draw on.
pub fn opens_terminal(args: &OutputArgs, has_command: bool) -> bool {
    let asks_for_more = !args.output.is_empty() || args.format.is_some() || args.serve.is_some();
    !asks_for_more && !has_command && console::can_draw(io::stdout())
}

fn read_token(path: &Path) -> anyhow::Result<Token> {
    let name = path.display();
    let token = Token::read(path).map_err(|error| {
        anyhow!(
            "cannot take a token from `{name}`: {}\n  \
             `(umask 077; openssl rand -hex 16 >FILE)` makes one",
            console::cause(&error)
        )
    })?;
    if path
        .metadata()
        .is_ok_and(|it| it.permissions().mode() & 0o004 != 0)
    {
        console::warn(&format!(
            "every user may read the token in `{name}`, and so the profile\n  `chmod o-r` stops that"
        ));
    }
    Ok(token)
}

impl Views {
    /// Takes the address to serve on. `history` is that of the pages among the outputs.
    pub fn prepare(
        wants_terminal: bool,
        args: &OutputArgs,
        history: Option<web::Run>,
    ) -> anyhow::Result<Self> {
        let (serve, sources) = (args.serve, Sources::new(args.source_tree.clone()));
        let history = history.or_else(|| serve.map(|_| web::Run::default()));
        if let Some(history) = &history {
            history.set_sources(sources.clone());
        }
        let token = args.token_file.as_deref().map(read_token).transpose()?;
        let bind = |(address, run): (SocketAddr, web::Run)| {
            let bound = match token {
                Some(token) => Server::with_token(address, run, token),
                None => Server::bind(address, run),
            };
            bound.map_err(|error| {
                anyhow!(
                    "cannot serve on {address}: {}\n  \
                     --serve alone takes a free port on this machine",
                    console::cause(&error)
                )
            })
        };
        Ok(Self {
            wants_terminal,
            terminal: None,
            server: serve.zip(history.clone()).map(bind).transpose()?,
            history,
            sources,
        })
    }

    /// `ask` has the run publish its profile soon.
    pub fn refresh_by(&self, ask: impl Fn() + Send + Sync + 'static) {
        if let Some(history) = &self.history {
            history.refresh_by(ask);
        }
    }

    /// `live` says that the profile will grow. Closing the terminal view ends the run.
    pub(super) fn open(
        &mut self,
        profile: &Profile,
        live: bool,
        lifetime: &Lifetime,
    ) -> anyhow::Result<()> {
        match live {
            true => self.publish(profile),
            false => self.end(profile),
        }
        if let Some(server) = &self.server {
            console::say(&format!("serving at {}", server.url()));
            if !server.address().ip().is_loopback() {
                console::warn(
                    "other machines can reach this, without encryption\n  \
                     `ssh -L` carries a port on loopback safely",
                );
            }
        }
        if self.wants_terminal {
            let options = terminal::Options {
                live,
                save: Box::new(|profile, path| {
                    output::save(profile, path).map_err(|error| format!("{error:#}"))
                }),
                sources: self.sources.clone(),
                on_close: Box::new(lifetime.ender()),
            };
            let terminal = Terminal::open(Arc::new(profile.clone()), options).map_err(|error| {
                anyhow!(
                    "cannot draw on this terminal: {}\n  -o FILE or --serve needs none",
                    console::cause(&error)
                )
            })?;
            console::hold().iter().for_each(|it| terminal.tell(it));
            self.terminal = Some(terminal);
        }
        Ok(())
    }

    pub fn publish(&self, profile: &Profile) {
        if self.terminal.is_none() && self.history.is_none() {
            return;
        }
        let snapshot = Arc::new(profile.clone());
        if let Some(terminal) = &self.terminal {
            terminal.publish(Arc::clone(&snapshot));
            console::newly_held()
                .iter()
                .for_each(|it| terminal.tell(it));
        }
        if let Some(history) = &self.history {
            history.publish(snapshot);
        }
    }

    /// Shows the last state of the profile in the browser.
    pub fn end(&self, profile: &Profile) {
        if let Some(history) = &self.history {
            history.end(Arc::new(profile.clone()));
        }
    }

    /// Gives the terminal back, and tells whether that took its view away from the user.
    pub fn close_terminal(&mut self) -> bool {
        let was_in_use = self.terminal.take().is_some_and(|it| !it.was_quit());
        console::release();
        was_in_use
    }

    pub fn draw_stacks(&self) -> bool {
        self.wants_terminal || self.server.is_some()
    }
}

impl Drop for Views {
    fn drop(&mut self) {
        self.close_terminal();
    }
}
