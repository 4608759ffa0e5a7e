//! The run loop, in processes of its own, because it takes over signals and children.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod endings;
mod fake;
mod function;
mod harness;
mod outputs;
mod scraping;
mod terminal;
mod tmux;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            $test();
            Ok(())
        })),*]
    };
}

fn main() -> ExitCode {
    if std::env::var_os(harness::FAKE_VARIABLE).is_some() {
        return fake::main();
    }
    let mut trials = trials![
        endings::a_signal_writes_the_profile_even_if_it_comes_twice,
        endings::a_signal_while_attaching_cancels,
        endings::the_profile_is_saved_before_a_detach_that_a_second_signal_cuts_short,
        endings::the_status_of_the_command_is_passed_on,
        endings::the_duration_ends_the_command_and_its_orphans,
        endings::a_late_fork_gets_sigterm_once_its_parent_has_cleaned_up,
        endings::an_orphan_that_no_signal_announces_gets_sigterm,
        endings::the_orphan_of_an_inherited_child_is_left_alone,
        endings::a_stubborn_orphan_is_killed_even_beside_an_inherited_child,
        endings::a_command_that_ignores_sigterm_is_killed,
        endings::the_exit_of_the_followed_process_ends_the_run,
        endings::no_hits_points_to_similar_names,
        outputs::files_are_redrawn_only_when_something_changed,
        outputs::a_link_is_followed_and_the_mode_is_kept,
        outputs::pipes_and_descriptors_are_written_once,
        outputs::a_failing_output_warns_once_and_loses_nothing,
        outputs::a_closed_pipe_is_a_clean_exit,
        scraping::go_reads_windows_and_the_whole_run,
        scraping::a_run_that_keeps_growing_ends_with_all_its_hits,
    ];
    let is_root = rustix::process::geteuid().is_root();
    let skip = !is_root && std::env::var_os("CI").is_none();
    let as_root = trials![
        outputs::as_root_files_go_to_the_sudo_user_or_keep_their_owner,
        outputs::as_root_a_strangers_link_in_a_shared_folder_is_refused,
    ];
    trials.extend(
        as_root
            .into_iter()
            .map(|trial| trial.with_ignored_flag(skip)),
    );
    let skip = !tmux::is_installed() && std::env::var_os("CI").is_none();
    let in_tmux = trials![
        terminal::every_ending_restores_the_terminal,
        terminal::a_panic_restores_the_terminal,
        terminal::a_hang_up_ends_the_run_even_without_its_signal,
        terminal::ctrl_z_lends_the_terminal_to_the_shell,
        terminal::a_view_that_is_taken_away_leaves_its_profile,
        terminal::an_error_restores_the_terminal,
        terminal::zoom_selection_and_search_survive_updates,
        terminal::the_mouse_selects_and_zooms,
        terminal::flip_metric_table_and_help,
        terminal::pause_and_reset_leave_the_capture_running,
        terminal::losses_and_the_owners_of_code_stand_out,
        terminal::a_comparison_is_red_and_blue,
        terminal::warnings_from_before_the_view_opened_are_in_it,
        terminal::the_picture_follows_the_size_and_takes_none_for_80_by_24,
        terminal::no_color_and_an_ascii_locale_are_heeded,
        terminal::hostile_names_stay_text,
        terminal::saving_writes_what_is_shown,
        function::the_source_has_each_lines_share,
        function::the_merged_view_and_the_source_follow_a_capture,
        function::a_scaled_comparison_says_so_and_a_timed_one_ranks_by_total,
    ];
    let in_tmux = in_tmux
        .into_iter()
        .map(|trial| trial.with_kind("needs tmux"));
    trials.extend(in_tmux.map(|trial| trial.with_ignored_flag(skip)));
    let skip = !browser::is_installed() && std::env::var_os("CI").is_none();
    let in_chromium = trials![
        browser::a_page_follows_a_capture_to_its_last_hit,
        browser::every_box_can_be_reached_and_a_place_is_kept,
        browser::source_has_shares_everywhere_and_text_only_when_served,
        browser::a_comparison_keeps_to_one_scale,
        browser::saved_pages_can_be_explored_and_hostile_names_stay_text,
    ];
    let in_chromium = in_chromium
        .into_iter()
        .map(|trial| trial.with_kind("needs Chromium"));
    trials.extend(in_chromium.map(|trial| trial.with_ignored_flag(skip)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
