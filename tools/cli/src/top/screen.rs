// SPDX-License-Identifier: GPL-2.0

//! Draws the table on a terminal, and handles the keys.

use super::{layout, table::Table};
use crate::cli::{Grouping, Order};
use anyhow::{Context, Result};
use pmccount_client::{text, Owner, Row};
use ratatui::{
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
    layout::{Constraint, Layout},
    style::Stylize,
    text::Line,
    widgets::Paragraph,
    DefaultTerminal,
};
use rustix::event::{poll, PollFd, PollFlags};
use std::{mem, time::Duration};

const HELP: &str = "\
Columns
  CPU%      time on a CPU, as a share of all the CPUs
  WAIT%     time runnable but waiting for a CPU, on the same scale
  IPC       instructions per cycle; RATIO is the second event over the first
  SWITCH    context switches

Keys
  c i r     sort by cycles, instructions or their ratio
  u w s     sort by use of the CPUs, waiting or switches
  p n       sort by PID or name; the same key again reverses any order
  /         show only the rows with some text in their names
  arrows    choose a row; Page Up, Page Down, Home and End work too
  Enter     show the processes of the chosen workload or cgroup
  Esc       clear the filter, or else go back, or else quit
  h ?       show this help
  q         quit

Press any key to go on.";

/// The keys that choose an order.
const ORDERS: [(char, Order); 8] = [
    ('c', Order::Cycles),
    ('i', Order::Instructions),
    ('r', Order::Ipc),
    ('u', Order::Cpu),
    ('w', Order::Wait),
    ('s', Order::Switches),
    ('p', Order::Pid),
    ('n', Order::Name),
];

/// What has come of waiting for a key.
pub enum Input<'a> {
    Nothing,
    Redraw,
    /// The processes of this row are wanted, or with `None` all the rows again.
    LookInside(Option<&'a Row>),
    Quit,
}

/// What the keys do at the moment.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Table,
    TypingFilter,
    Help,
}

/// The terminal in full-screen use. Dropping this restores its settings.
pub struct Screen {
    terminal: DefaultTerminal,
    state: State,
    order: Order,
    reversed: bool,
    filter: String,
    /// While a row's processes are shown, the filter from before.
    outer_filter: Option<String>,
    /// Whose row is chosen, wherever each new table puts it. With none, or with no such row, the first is.
    chosen: Option<Owner>,
    scroll: usize,
    page: usize,
    /// Whether crossterm may have buffered input, which `poll` on the terminal would not report.
    may_have_buffered_input: bool,
}

/// Whether the rows of `table` have processes to show.
fn can_enter(table: &Table) -> bool {
    matches!(table.by, Grouping::Workload | Grouping::Cgroup)
}

impl Screen {
    pub fn open(order: Order, filter: String) -> Result<Self> {
        let terminal = ratatui::try_init().context("use --batch; cannot take over the terminal")?;
        Ok(Self {
            terminal,
            state: State::Table,
            order,
            reversed: false,
            filter,
            outer_filter: None,
            chosen: None,
            scroll: 0,
            page: 0,
            may_have_buffered_input: false,
        })
    }

    /// The rows of `table` that are shown, and the index of the chosen one.
    fn rows<'a>(&self, table: &'a Table) -> (Vec<&'a Row>, usize) {
        let rows = table.shown(&self.filter, self.order, self.reversed);
        let chosen = rows
            .iter()
            .position(|row| Some(&row.owner) == self.chosen.as_ref());
        (rows, chosen.unwrap_or(0))
    }

    fn last_line(&self, table: &Table) -> String {
        let filter = text::escape(self.filter.as_bytes());
        if self.state == State::TypingFilter {
            return format!("Filter: {filter}_");
        }
        let mut line = "h help   q quit   / filter".to_string();
        if !filter.is_empty() {
            line += &format!(": {filter}");
        }
        if can_enter(table) {
            line += "   Enter processes";
        } else if table.inside.is_some() {
            line += "   Esc back";
        }
        line
    }

    pub fn draw(&mut self, layout: &layout::Layout<'_>) -> Result<()> {
        let (table, mark) = (
            layout.table,
            (self.order, if self.reversed { "^" } else { "*" }),
        );
        let ((rows, chosen), last_line) = (self.rows(table), self.last_line(table));
        self.terminal.draw(|frame| {
            if self.state == State::Help {
                return frame.render_widget(Paragraph::new(HELP), frame.area());
            }
            let [top, middle, bottom] = Layout::vertical([
                Constraint::Length(2 + table.sums.len() as u16),
                Constraint::Fill(1),
                Constraint::Length(1),
            ])
            .areas(frame.area());
            self.page = usize::from(middle.height).max(1);
            self.scroll = self.scroll.min(rows.len().saturating_sub(self.page));
            self.scroll = self
                .scroll
                .clamp((chosen + 1).saturating_sub(self.page), chosen);
            let shown = &rows[self.scroll..rows.len().min(self.scroll + self.page)];
            let lines = layout.fitted_lines(shown, middle.width.into(), mark);
            let mut lines = lines.into_iter().map(Line::from);
            let mut head = vec![Line::from(layout.title())];
            head.extend(lines.next().map(Line::reversed));
            head.extend(lines.by_ref().take(table.sums.len()).map(Line::bold));
            let mut lines: Vec<_> = lines.collect();
            if let Some(line) = lines.get_mut(chosen - self.scroll) {
                *line = mem::take(line).reversed();
            }
            frame.render_widget(Paragraph::new(head), top);
            frame.render_widget(Paragraph::new(lines), middle);
            frame.render_widget(Line::from(last_line), bottom);
        })?;
        Ok(())
    }

    /// Waits up to `timeout` for a key or a resize, while `table` is shown.
    pub fn handle_input<'a>(&mut self, table: &'a Table, timeout: Duration) -> Result<Input<'a>> {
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
            return Ok(Input::Quit);
        }
        self.may_have_buffered_input = event::poll(Duration::from_millis(1))?;
        if !self.may_have_buffered_input {
            return Ok(Input::Nothing);
        }
        let Event::Key(key) = event::read()? else {
            return Ok(Input::Redraw);
        };
        if key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL) {
            return Ok(Input::Quit);
        }
        match self.state {
            State::Table => return Ok(self.handle_key(table, key.code)),
            State::TypingFilter => self.edit_filter(key.code),
            State::Help => self.state = State::Table,
        }
        Ok(Input::Redraw)
    }

    fn edit_filter(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.filter.push(letter),
            KeyCode::Backspace => _ = self.filter.pop(),
            KeyCode::Enter => self.state = State::Table,
            KeyCode::Esc => (self.filter, self.state) = (String::new(), State::Table),
            _ => {}
        }
    }

    fn handle_key<'a>(&mut self, table: &'a Table, key: KeyCode) -> Input<'a> {
        let (rows, chosen) = self.rows(table);
        let owner_at = |index: usize| Some(rows.get(index).or(rows.last())?.owner.clone());
        match key {
            KeyCode::Char('q') => return Input::Quit,
            KeyCode::Char('h' | '?') | KeyCode::F(1) => self.state = State::Help,
            KeyCode::Char('/') => self.state = State::TypingFilter,
            KeyCode::Char(letter) => {
                if let Some(&(_, order)) = ORDERS.iter().find(|&&(own, _)| own == letter) {
                    self.reversed = order == self.order && !self.reversed;
                    (self.order, self.chosen) = (order, None);
                }
            }
            KeyCode::Enter
                if can_enter(table) && !rows.is_empty() && self.outer_filter.is_none() =>
            {
                self.outer_filter = Some(mem::take(&mut self.filter));
                return Input::LookInside(Some(rows[chosen]));
            }
            KeyCode::Esc if !self.filter.is_empty() => self.filter.clear(),
            KeyCode::Esc => match self.outer_filter.take() {
                Some(filter) => {
                    self.filter = filter;
                    return Input::LookInside(None);
                }
                None => return Input::Quit,
            },
            KeyCode::Down => self.chosen = owner_at(chosen + 1),
            KeyCode::Up => self.chosen = owner_at(chosen.saturating_sub(1)),
            KeyCode::PageDown => self.chosen = owner_at(chosen + self.page),
            KeyCode::PageUp => self.chosen = owner_at(chosen.saturating_sub(self.page)),
            KeyCode::Home => self.chosen = None,
            KeyCode::End => self.chosen = owner_at(usize::MAX),
            _ => {}
        }
        Input::Redraw
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = self.terminal.show_cursor();
        _ = ratatui::try_restore();
    }
}
