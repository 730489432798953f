//! A stack in each of its forms.

use model::{Column, Known, Output, Result, Stack, Value};

pub const COLUMNS: [Column; 2] = [
    Column::new(
        "kernel_stack",
        "The submitter's kernel frames, innermost first",
    ),
    Column::new("user_stack", "Its user frames"),
];

pub fn values(stack: &Known<Stack>) -> [Value<'_>; 2] {
    match stack {
        Some(stack) => [Value::Texts(&stack.kernel), Value::Texts(&stack.user)],
        None => [Value::Unknown, Value::Unknown],
    }
}

/// One frame a line, innermost first, with `--` between kernel and user frames.
pub fn write(stack: &Known<Stack>, out: &mut dyn Output) -> Result<()> {
    let Some(stack) = stack else {
        return Ok(out.line("    (no stack)")?);
    };
    let divider = (!stack.user.is_empty()).then(|| "--".to_owned());
    for frame in stack.kernel.iter().chain(&divider).chain(&stack.user) {
        out.line(&format!("    {frame}"))?;
    }
    Ok(())
}

/// Outermost first. Flame graph tools colour a frame that ends in `_[k]` as the kernel's.
pub fn fold(root: &str, stack: &Known<Stack>) -> String {
    let mut line = root.replace(';', ":");
    if let Some(stack) = stack {
        for (frames, suffix) in [(&stack.user, ""), (&stack.kernel, "_[k]")] {
            for frame in frames.iter().rev() {
                line.extend([";", &frame.replace(';', ":"), suffix]);
            }
        }
    }
    line
}
