// SPDX-License-Identifier: GPL-2.0

//! Draws the table on a terminal, and handles the keys.

use super::{layout, table::Table};
use crate::cli::Order;
use anyhow::{Context, Result};
use ratatui::{
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
    layout::{Constraint, Layout},
    style::Stylize,
    text::Line,
    widgets::Paragraph,
    DefaultTerminal,
};
use rustix::event::{poll, PollFd, PollFlags};
use std::time::Duration;

const KEYS: &str =
    "(c)ycles (i)nstructions (r)atio (s)witches (p)id (n)ame; again reverses; (q)uit";

/// The terminal in full-screen use. Dropping this restores its settings.
pub struct Screen {
    terminal: DefaultTerminal,
    order: Order,
    reversed: bool,
    scroll: usize,
    page: usize,
    /// Whether crossterm may have buffered input, which `poll` on the terminal would not report.
    may_have_buffered_input: bool,
}

impl Screen {
    pub fn open(order: Order) -> Result<Self> {
        let terminal = ratatui::try_init().context("use --batch; cannot take over the terminal")?;
        Ok(Self {
            terminal,
            order,
            reversed: false,
            scroll: 0,
            page: 0,
            may_have_buffered_input: false,
        })
    }

    pub fn draw(&mut self, layout: &layout::Layout, table: &mut Table) -> Result<()> {
        table.sort(self.order, self.reversed);
        let mark = (self.order, if self.reversed { "^" } else { "*" });
        self.terminal.draw(|frame| {
            let [top, middle, bottom] = Layout::vertical([
                Constraint::Length(2 + table.sums.len() as u16),
                Constraint::Fill(1),
                Constraint::Length(1),
            ])
            .areas(frame.area());
            self.page = middle.height.into();
            self.scroll = self.scroll.min(table.rows.len().saturating_sub(self.page));
            let shown = &table.rows[self.scroll..table.rows.len().min(self.scroll + self.page)];
            let mut lines = layout
                .lines(table, shown, Some(mark))
                .into_iter()
                .map(Line::from);
            let mut head = vec![Line::from(layout.title(table))];
            head.extend(lines.next().map(Line::reversed));
            head.extend(lines.by_ref().take(table.sums.len()).map(Line::bold));
            frame.render_widget(Paragraph::new(head), top);
            frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()), middle);
            frame.render_widget(Line::from(KEYS), bottom);
        })?;
        Ok(())
    }

    /// Waits up to `timeout` for a key or a resize. Returns `None` if there was neither,
    /// `Some(true)` if the screen should be redrawn, and `Some(false)` if `top` should quit.
    pub fn handle_input(&mut self, timeout: Duration) -> Result<Option<bool>> {
        // crossterm loops forever reading a terminal that has hung up, so the waiting is done here,
        // where a hangup can be detected.
        let terminal = std::io::stdout();
        let mut terminal = [PollFd::new(&terminal, PollFlags::IN)];
        let timeout = if self.may_have_buffered_input {
            Duration::ZERO
        } else {
            timeout
        };
        _ = poll(&mut terminal, Some(&timeout.try_into()?));
        if terminal[0]
            .revents()
            .intersects(PollFlags::HUP | PollFlags::ERR)
        {
            return Ok(Some(false));
        }
        self.may_have_buffered_input = event::poll(Duration::from_millis(1))?;
        if !self.may_have_buffered_input {
            return Ok(None);
        }
        let Event::Key(key) = event::read()? else {
            return Ok(Some(true));
        };
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Ok(Some(false))
            }
            KeyCode::Char('q') | KeyCode::Esc => return Ok(Some(false)),
            KeyCode::Char('c') => self.sort_by(Order::Cycles),
            KeyCode::Char('i') => self.sort_by(Order::Instructions),
            KeyCode::Char('r') => self.sort_by(Order::Ipc),
            KeyCode::Char('s') => self.sort_by(Order::Switches),
            KeyCode::Char('p') => self.sort_by(Order::Pid),
            KeyCode::Char('n') => self.sort_by(Order::Name),
            KeyCode::Down => self.scroll += 1,
            KeyCode::Up => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::PageDown => self.scroll += self.page,
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(self.page),
            KeyCode::Home => self.scroll = 0,
            _ => {}
        }
        Ok(Some(true))
    }

    fn sort_by(&mut self, order: Order) {
        (self.reversed, self.order, self.scroll) =
            (order == self.order && !self.reversed, order, 0);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = self.terminal.show_cursor();
        _ = ratatui::try_restore();
    }
}
