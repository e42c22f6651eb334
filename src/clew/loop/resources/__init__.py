"""What a loop works with: its role, tools, permission policy and prompt."""
