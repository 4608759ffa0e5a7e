use kflame_capture::StackOptions;
use kflame_filter::Expression;

use super::hook::usage_error;

/// What is drawn outside a hit's own kernel stack.
#[derive(clap::Args, Debug)]
pub struct SplitArgs {
    /// Split the result by values, outermost first, such as '$comm' or 'len=skb->len,$cpu'
    #[arg(long, value_name = "[LABEL=]EXPR,...", allow_hyphen_values = true)]
    by: Vec<String>,

    /// Draw work items, timers and tasklets under the stack and task that queued them
    #[arg(long)]
    through_work: bool,

    /// Also draw the user stack, which needs code built with frame pointers
    #[arg(long, help_heading = "Stacks")]
    user: bool,
}

impl SplitArgs {
    /// The values, and `stacks` with what these flags add.
    pub fn options(&self, stacks: StackOptions) -> anyhow::Result<(Vec<Expression>, StackOptions)> {
        let lists = self
            .by
            .iter()
            .map(|it| Expression::labelled_list(it).map_err(usage_error));
        let by = lists.collect::<anyhow::Result<Vec<_>>>()?.concat();
        let stacks = StackOptions {
            through_work: self.through_work || by.iter().any(Expression::is_queuer),
            user: self.user,
            ..stacks
        };
        Ok((by, stacks))
    }
}
